package node

import (
	"context"
	"errors"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"
)

func TestAnAddressThatHangsDelaysTheNextOnlyByItsHeadStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		defer far.Close()
		var dial DialFunc = func(ctx context.Context, address string) (net.Conn, error) {
			switch address {
			case "refuses":
				return nil, errors.New("refused")
			case "answers":
				return near, nil
			}
			<-ctx.Done()
			return nil, ctx.Err()
		}
		began := time.Now()
		conn, err := dial.Any(t.Context(), []string{"hangs", "refuses", "answers"})
		if conn != near || err != nil || time.Since(began) != headStart {
			t.Errorf("got %v, %v after %s", conn, err, time.Since(began))
		}
		if _, err := dial.Any(t.Context(), []string{"refuses", "refuses"}); err == nil {
			t.Error("no address answered, and there is no error")
		}
	})
}

func TestAConnectionThatComesTooLateIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow, slowPeer := net.Pipe()
		quick, _ := net.Pipe()
		var dial DialFunc = func(_ context.Context, address string) (net.Conn, error) {
			if address == "quick" {
				return quick, nil
			}
			time.Sleep(time.Minute)
			return slow, nil
		}
		if conn, _ := dial.Any(t.Context(), []string{"slow", "quick"}); conn != quick {
			t.Errorf("got %v", conn)
		}
		_ = slowPeer.SetDeadline(time.Now().Add(time.Hour)) // A pipe takes any.
		if _, err := slowPeer.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Errorf("the late connection's peer reads %v", err)
		}
	})
}
