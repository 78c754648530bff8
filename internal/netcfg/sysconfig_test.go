package netcfg

import (
	"maps"
	"net/netip"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/failure"
)

func TestSysconfigIsReadAsPeopleSaveIt(t *testing.T) {
	const plain = "FLANNEL_ETCD_ENDPOINTS=a,b\nFLANNEL_ETCD_PREFIX=/p\n"
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{
		plain, wide, "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"), strings.TrimSpace(plain),
		"# caf\xe9, it's\n#FLANNEL_ETCD_KEY=x\n; too\n  export FLANNEL_ETCD_ENDPOINTS = \"a,b\"  # why\nFLANNEL_ETCD_PREFIX='/p'; export FLANNEL_ETCD_PREFIX\n",
		"FLANNEL_ETCD_PREFIX=/old\nFLANNEL_ETCD_ENDPOINTS=\"a,\\\nb\"\n. /etc/other\nOTHER=$(id)\nFLANNEL_ETCD_PREFIX=/p \n",
		plain + "FLANNEL_ETCD_PASSWORD=\"a$b\"\n",
		plain + "NOTE=\"one\nFLANNEL_ETCD_PREFIX=/quoted\n\"\n",
		"FLANNEL_ETCD_PREFIX=/overridden\nFLANNEL_OPTIONS=\"--iface=$NIC -etcd-endpoints=a,b --etcd-prefix /p\"\n",
	} {
		got, err := ReadSysconfig("f", strings.NewReader(text))
		if err != nil || !maps.Equal(got, map[string]string{EndpointsVariable: "a,b", PrefixVariable: "/p"}) {
			t.Errorf("%q gave %q, %v", text, got, err)
		}
	}
}

func TestSysconfigThatCannotBeReadNamesTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"\nFLANNEL_ETCD_ENDPOINTS=\"http://${HOST}:2379\"": "f:2: FLANNEL_ETCD_ENDPOINTS holds $",
		"FLANNEL_ETCD_KEY=`id`":                            "f:1: FLANNEL_ETCD_KEY holds $ or `",
		"FLANNEL_ETCD_PREFIX=\"/p\nOTHER=x":                "f:1: the quote in FLANNEL_ETCD_PREFIX is never closed",
		"FLANNEL_OPTIONS=\"-etcd-prefix=$P\"":              "f:1: FLANNEL_OPTIONS holds $",
		"F\x00L\x00":                                       "UTF-16",
		strings.Repeat("#", maxSysconfig+1):                "larger than",
	} {
		if _, err := ReadSysconfig("f", strings.NewReader(text)); !failure.Is(err, failure.BadInput) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gave %v", text, err)
		}
	}
}

func TestSysconfigThatKclWritesIsReadBack(t *testing.T) {
	want := map[string]string{PrefixVariable: "/$(a) `b` \"c\" 'd' \\ #;\n集群"}
	if got, err := ReadSysconfig("f", strings.NewReader(bootstrap.Env("/f", want).Content)); err != nil || !maps.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestFlanneldRequiresEtcdOnlyBesideTheSoleMember(t *testing.T) {
	for _, c := range []struct {
		node Node
		want string
	}{
		{Node{Member: true, Endpoints: []string{"a"}}, "Requires=etcd.service\nAfter=etcd.service"},
		{Node{Member: true, Endpoints: []string{"a", "b", "c"}}, "Wants=etcd.service\nAfter=etcd.service"},
		{Node{Endpoints: []string{"a"}}, ""},
	} {
		c.node.Address = netip.MustParseAddr("10.0.0.1")
		var got string
		for _, f := range c.node.Bootstrap().Files {
			if strings.HasSuffix(f.Path, "/etcd.conf") {
				got = strings.TrimSpace(strings.TrimPrefix(f.Content, "[Unit]"))
			}
		}
		if got != c.want {
			t.Errorf("%+v has %q", c.node, got)
		}
	}
}
