package userdata

import (
	"encoding/base64"
	"fmt"
	"io"
	"mime/multipart"
	"slices"
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/api"
)

const kubeletOfNodeConfig = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  kubelet: "

func inMIME(header, body string) string {
	return "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=b\n\n--b\n" + header + "\n\n" + body + "\n--b--\n"
}

func TestThePodLimitIsTheOneThatKubeletGets(t *testing.T) {
	const twelve = kubeletOfNodeConfig + "{config: {maxPods: 12}}\n"
	const settings = "[settings.kubernetes]\nmax-pods = 12\n"
	encoded := base64.StdEncoding.EncodeToString([]byte(twelve))
	for name, tt := range map[string]struct {
		family       api.AMIFamily
		userData     string
		inSpec, want int32
	}{
		"a NodeConfig":                       {api.AL2023, twelve, 0, 12},
		"saved on Windows":                   {api.Custom, "\ufeff" + strings.ReplaceAll(twelve, "\n", "\r\n"), 0, 12},
		"an encoded part":                    {api.AL2023, inMIME("Content-Type: "+nodeConfigType+"\nContent-Transfer-Encoding: base64", encoded), 0, 12},
		"the class wins over a NodeConfig":   {api.AL2023, twelve, 30, 30},
		"a flag wins over the class":         {api.AL2023, kubeletOfNodeConfig + "{flags: [--max-pods=12]}", 30, 12},
		"Bottlerocket":                       {api.Bottlerocket, settings, 0, 12},
		"the class wins over TOML":           {api.Bottlerocket, settings, 30, 30},
		"Custom TOML wins over the class":    {api.Custom, settings, 30, 12},
		"bootstrap.sh":                       {api.Custom, "#!/bin/sh\nbootstrap.sh c --use-max-pods false --kubelet-extra-args '--max-pods=12'", 0, 12},
		"a script that edits the file":       {api.AL2, "#!/bin/sh\njq '.maxPods = 12' kubelet-config.json", 0, 12},
		"a variable":                         {api.AL2, "#!/bin/sh\nMAX_PODS=12\nkubelet --max-pods=$MAX_PODS", 0, 12},
		"PowerShell":                         {api.Windows2022, "<powershell>\n$extra = '--max-pods 12'\n</powershell>", 0, 12},
		"a comment":                          {api.AL2, "#!/bin/sh\n# --max-pods=12\ntrue # --max-pods=13", 0, 0},
		"a limit that is worked out at boot": {api.Custom, "#!/bin/sh\nkubelet --max-pods=$(nproc)", 0, 0},
	} {
		spec := &api.NodeClassSpec{AMIFamily: tt.family, UserData: tt.userData}
		if tt.inSpec > 0 {
			spec.Kubelet.MaxPods = &tt.inSpec
		}
		var got int32
		if k := EffectiveKubelet(spec); k.MaxPods != nil {
			got = *k.MaxPods
		}
		if got != tt.want {
			t.Errorf("%s: got %d, want %d", name, got, tt.want)
		}
	}
}

func TestReservationsInUserDataAreMergedByKey(t *testing.T) {
	for family, userData := range map[api.AMIFamily]string{
		api.AL2023:       kubeletOfNodeConfig + "{config: {kubeReserved: {cpu: 1, memory: 2Gi}, evictionHard: {memory.available: 5%}}}",
		api.AL2:          "#!/bin/sh\nARGS='--kube-reserved=cpu=1,memory=2Gi --eviction-hard=memory.available<5%'",
		api.Bottlerocket: "[settings.kubernetes]\nkube-reserved = {cpu = '1', memory = '2Gi'}\neviction-hard = {'memory.available' = '5%'}",
	} {
		k := EffectiveKubelet(&api.NodeClassSpec{AMIFamily: family, UserData: userData, Kubelet: api.Kubelet{KubeReserved: api.Resources{"memory": "1Gi"}}})
		if got := fmt.Sprint(k.KubeReserved, k.EvictionHard); got != "map[cpu:1 memory:1Gi] map[memory.available:5%]" {
			t.Errorf("%s: got %s", family, got)
		}
	}
}

func TestWhatCannotBeReadOrSentSafelyIsWarnedOf(t *testing.T) {
	for userData, want := range map[string]string{
		"#!/bin/sh\nkubelet --max-pods=$(nproc)":          "set spec.kubelet.maxPods",
		kubeletOfNodeConfig + "{maxPodsExpression: '9'}":  "set spec.kubelet.maxPods",
		inMIME("Content-Type: "+shellType, "echo Tromsø"): "base64",
	} {
		warnings, err := Check(&api.NodeClassSpec{AMIFamily: api.Custom, UserData: userData})
		if err != nil || !slices.ContainsFunc(warnings, func(w string) bool { return strings.Contains(w, want) }) {
			t.Errorf("%q: got %q, %v", userData, warnings, err)
		}
	}
}

func TestAPartThatIsNotASCIIIsSentAsBase64(t *testing.T) {
	const script, header = "#!/bin/sh\necho Tromsø 東京", "Content-Type: " + shellType + "\nX-Mine: kept"
	for name, userData := range map[string]string{
		"plain":            inMIME(header, script),
		"8bit":             inMIME("Content-Transfer-Encoding: 8bit\n"+header, script),
		"quoted-printable": inMIME(header+"\nContent-Transfer-Encoding: quoted-printable", strings.Replace(script, "ø", "=C3=B8", 1)),
		"a lone part":      header + "\n\n" + script,
		"nested":           inMIME("Content-Type: multipart/mixed; boundary=in", "--in\n"+header+"\n\n"+script+"\n--in--"),
	} {
		text, err := Render(Input{Spec: &api.NodeClassSpec{AMIFamily: api.AL2023, UserData: userData}, Cluster: &Cluster{}})
		if err != nil || !isASCII(text) {
			t.Fatalf("%s: got %q, %v", name, text, err)
		}
		first, err := multipart.NewReader(strings.NewReader(text), "//").NextRawPart()
		if err != nil {
			t.Fatal(err)
		}
		body, err := io.ReadAll(base64.NewDecoder(base64.StdEncoding, first))
		encodings := first.Header.Values("Content-Transfer-Encoding")
		if err != nil || string(body) != script || first.Header.Get("X-Mine") != "kept" || !slices.Equal(encodings, []string{"base64"}) {
			t.Errorf("%s: got %v and %q, %v", name, first.Header, body, err)
		}
	}
}
