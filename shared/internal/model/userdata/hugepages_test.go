package userdata

import (
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/api"
)

func TestHugePages(t *testing.T) {
	const (
		script     = "#!/bin/bash\n"
		parameters = "[settings.boot.kernel-parameters]\nhugepagesz = [\"1G\"]\nhugepages = [\"4\"]\n"
		grubby     = script + "grubby --update-kernel=ALL --args='hugepagesz=1G hugepages=2 hugepagesz=2M hugepages=512'\n"
	)
	for name, tt := range map[string]struct {
		family     api.AMIFamily
		text, want string
	}{
		"none":                       {api.AL2023, script + "echo never > /sys/kernel/mm/transparent_hugepage/enabled", ""},
		"sysctl":                     {api.AL2023, script + "sysctl -w vm.nr_hugepages=2048", "hugepages-2Mi 4Gi"},
		"a file of sysctls":          {api.AL2, script + "echo 'vm.nr_hugepages = 512' >> /etc/sysctl.conf\r\nsysctl -p\r\n", "hugepages-2Mi 1Gi"},
		"/proc":                      {api.AL2023, script + "echo 512 | sudo tee /proc/sys/vm/nr_hugepages", "hugepages-2Mi 1Gi"},
		"/sys":                       {api.AL2023, script + "echo 3 > /sys/kernel/mm/hugepages/hugepages-1048576kB/nr_hugepages", "hugepages-1Gi 3Gi"},
		"the same pool twice":        {api.AL2023, script + "sysctl -w vm.nr_hugepages=8\necho 512 >/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages", "hugepages-2Mi 1Gi"},
		"a comment":                  {api.AL2023, script + "# sysctl -w vm.nr_hugepages=2048", ""},
		"cloud-config":               {api.AL2023, "#cloud-config\nbootcmd:\n- sysctl -w vm.nr_hugepages=512", "hugepages-2Mi 1Gi"},
		"kernel parameters":          {api.AL2023, grubby + "reboot", "hugepages-1Gi 2Gi, hugepages-2Mi 1Gi"},
		"those without a reboot":     {api.AL2023, grubby, ""},
		"another default size":       {api.Custom, script + "grubby --args='hugepages=2 default_hugepagesz=1G'\nreboot", "hugepages-1Gi 2Gi"},
		"more than can be added up":  {api.AL2023, script + "echo 999999999 > /sys/kernel/mm/hugepages/hugepages-999999999kB/nr_hugepages", "hugepages-999999999Ki 1098999998901Ki"},
		"Bottlerocket's sysctl":      {api.Bottlerocket, "[settings.kernel.sysctl]\n\"vm.nr_hugepages\" = \"2048\"", "hugepages-2Mi 4Gi"},
		"with a slash, under Custom": {api.Custom, "\ufeff[settings.kernel.sysctl]\n\"vm/nr_hugepages\" = \"512\"", "hugepages-2Mi 1Gi"},
		"Bottlerocket's parameters":  {api.Bottlerocket, "[settings.boot]\nreboot-to-reconcile = true\n" + parameters, "hugepages-1Gi 4Gi"},
		"those never applied":        {api.Bottlerocket, parameters, ""},
		"Bottlerocket's static pools": {
			api.Bottlerocket, "[settings.kernel.hugepages.static]\nessential = true\n1Gi.count = \"0:1,1:2\"\n32768Ki.count = \"32\"", "hugepages-1Gi 3Gi, hugepages-32Mi 1Gi",
		},
		"each NUMA node": {api.AL2023, script +
			"echo 256 > /sys/devices/system/node/node0/hugepages/hugepages-2048kB/nr_hugepages\n" +
			"echo 256 > /sys/devices/system/node/node1/hugepages/hugepages-2048kB/nr_hugepages", "hugepages-2Mi 1Gi"},
	} {
		if got := HugePages(&api.NodeClassSpec{AMIFamily: tt.family, UserData: tt.text}).String(); got != tt.want {
			t.Errorf("%s: %q, want %q", name, got, tt.want)
		}
	}
}

func TestHugePagesThatAreWorkedOutAtBootDrawAWarning(t *testing.T) {
	for line, warns := range map[string]bool{
		"sysctl -w vm.nr_hugepages=$PAGES":                          true,
		`echo "$((MEM / 4))" > /proc/sys/vm/nr_hugepages`:           true,
		"echo 512 > $node/hugepages/hugepages-2048kB/nr_hugepages":  true,
		"sysctl -w vm.nr_hugepages=512; echo $HOSTNAME > /etc/name": false,
	} {
		warnings, err := Check(&api.NodeClassSpec{AMIFamily: api.AL2023, UserData: "#!/bin/bash\n" + line})
		if err != nil || strings.Contains(strings.Join(warnings, "\n"), "huge pages") != warns {
			t.Errorf("%s: %q, %v", line, warnings, err)
		}
	}
}
