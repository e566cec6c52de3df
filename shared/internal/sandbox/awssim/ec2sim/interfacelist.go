package ec2sim

// interfaceKind lists instances by their one interface, which ends with them.
var interfaceKind = kind[*instance]{
	noun: "networkInterface", errorCode: "InvalidNetworkInterfaceID", minPage: 5, maxPage: 1000,
	tags:    func(i *instance) Tags { return i.InterfaceTags },
	visible: func(s *Service, i *instance) bool { return i.State != Terminated && !s.now.Before(i.visibleFrom) },
	fields: map[string]field[*instance]{
		"network-interface-id":    one(func(i *instance) string { return i.interfaceID }),
		"attachment.instance-id":  one(func(i *instance) string { return i.ID }),
		"attachment.device-index": one(func(*instance) string { return "0" }),
	},
}

func (s *Service) describeInterfaces(in *listInput) (any, error) {
	type view struct {
		NetworkInterfaceID, SubnetID, Status string
		TagSet                               Tags
	}
	page, next, err := interfaceKind.list(s, &s.instances, nil, *in)
	return struct {
		NetworkInterfaceSet []view
		NextToken           string
	}{mapped(page, func(i *instance) view { return view{i.interfaceID, i.Subnet, "in-use", i.InterfaceTags} }), next}, err
}
