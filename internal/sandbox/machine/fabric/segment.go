//go:build linux

package fabric

import (
	"errors"
	"net"
)

// segment is one tenant network: a bridge with no address of its own.
type segment struct {
	ns *namespace
}

func newSegment() (*segment, error) {
	ns, err := newNamespace(nil)
	if err != nil {
		return nil, err
	}
	if err := ns.addBridge(); err != nil {
		ns.close()
		return nil, err
	}
	return &segment{ns: ns}, nil
}

// attach makes the link far, wired to the segment, and returns the segment's end of it.
func (s *segment) attach(far link, mtu int, mac net.HardwareAddr) (link, error) {
	near := s.ns.newLink("port")
	if err := pair(near, far, mtu, mac); err != nil {
		return link{}, err
	}
	if err := near.joinBridge(); err != nil {
		return link{}, errors.Join(err, near.remove())
	}
	return near, nil
}
