package fakecluster

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/aes"
	"crypto/cipher"
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/testkit/fakehost"
)

const (
	snapshotEnv  = "/etc/kcl/snapshot.env"
	snapshotDir  = "/var/lib/kcl/snapshots"
	copiesHome   = "/var/lib/kcl-snapshots"
	copiesDir    = copiesHome + "/copies"
	senderConfig = "/etc/kcl/snapshot-copies/"
)

// snapshots plays the scripts of package snapshot. They write the real formats, so kcl's own code reads and checks them.
type snapshots struct {
	world *World
	saved []*etcdData
	// cipherKeys holds the key and the IV for each password. Deriving them is slow, so all copies share a salt.
	cipherKeys map[string][]byte
}

// Snapshots names the snapshots, and the copies of snapshots, on the server's disk.
func (s *Server) Snapshots() (names []string) {
	for _, file := range append(s.Disk.List(snapshotDir), s.Disk.List(copiesDir)...) {
		names = append(names, strings.TrimSuffix(strings.TrimSuffix(path.Base(file), ".sealed"), ".tar.gz"))
	}
	return names
}

// save returns a database file: whole sectors that hold an index and the stored values, and then their SHA-256.
func (n *snapshots) save(data *etcdData) string {
	const sector = 512
	n.saved = append(n.saved, data.clone())
	text := fmt.Sprintln(len(n.saved)-1, data.keys)
	text += strings.Repeat("\x00", sector-len(text)%sector)
	sum := sha256.Sum256([]byte(text))
	return text + string(sum[:])
}

// take is kcl-snapshot.
func (n *snapshots) take(s *Server, c fakehost.Command) error {
	if dataVia(s) == nil {
		return errors.New("etcd has no quorum, so no snapshot is taken")
	}
	return n.archive(s, c.Args[0], dataVia(s))
}

func (n *snapshots) archive(s *Server, kind string, data *etcdData) error {
	now, version := time.Now().UTC().Truncate(time.Second), ""
	if match := regexp.MustCompile(`kube-apiserver:v([0-9.]+)`).FindStringSubmatch(s.Disk.Read(manifestOf(apiServer))); match != nil {
		version = match[1]
	}
	setting := func(name string) string { return s.Disk.Variable(snapshotEnv, name) }
	info, err := json.Marshal(object{
		"clusterID": setting("KCL_CLUSTER_ID"), "cluster": setting("KCL_CLUSTER"), "node": setting("KCL_NODE"), "taken": now,
		"kubernetes": version, "etcd": s.Disk.Read(binDir + "etcd"), "settings": setting("KCL_SETTINGS"),
	})
	var packed bytes.Buffer
	zip, _ := gzip.NewWriterLevel(&packed, gzip.NoCompression) // The level is valid.
	files := tar.NewWriter(zip)
	for _, f := range [][2]string{{"kcl.json", setting("KCL_LABEL")}, {"snapshot.json", string(info)}, {"etcd.db", n.save(data)}} {
		headerErr := files.WriteHeader(&tar.Header{Name: f[0], Mode: 0o600, Size: int64(len(f[1]))})
		_, writeErr := io.WriteString(files, f[1])
		err = errors.Join(err, headerErr, writeErr)
	}
	if err = errors.Join(err, files.Close(), zip.Close()); err != nil {
		return err
	}
	keep, stamp := 3, now.Format("20060102T150405Z-")
	switch kind {
	case "checkpoint":
		keep = 1
	case "timer", "before-restore":
		keep = len(n.saved)
	default:
		kind += "-v" + version
		n.world.SafetySnapshot = stamp + kind
	}
	s.Disk.Write(snapshotDir+"/"+stamp+kind+".tar.gz", 0o600, packed.String())
	keepNewest(s, snapshotDir, "Z-"+kind+".tar.gz", keep)
	return nil
}

func keepNewest(s *Server, directory, nameHas string, count int) {
	files := slices.DeleteFunc(s.Disk.List(directory), func(file string) bool { return !strings.Contains(file, nameHas) })
	for _, file := range files[:max(len(files)-count, 0)] {
		s.Disk.Remove(file)
	}
}

// send is kcl-snapshot-send. A worker must have the host key that the sender knows, and accept the sender's login key.
func (n *snapshots) send(s *Server, c fakehost.Command) error {
	name := strings.TrimSuffix(path.Base(c.Args[1]), ".tar.gz")
	sealed, sealErr := n.seal(s, name, s.Disk.Read(c.Args[1]))
	login, err := ssh.ParsePrivateKey([]byte(s.Disk.Read(senderConfig + "login-key")))
	if err = errors.Join(err, sealErr); err != nil {
		return err
	}
	for line := range strings.Lines(s.Disk.Read(senderConfig + "known_hosts")) {
		known := strings.Fields(line)
		worker := n.world.at(netip.MustParseAddr(known[0]))
		if worker == nil || worker.BootID() == "" || worker.HostKey() != known[1]+" "+known[2] ||
			!strings.Contains(worker.Disk.Read(copiesHome+"/.ssh/authorized_keys"), pki.PublicKeyText(login.PublicKey())) {
			err = errors.Join(err, errors.New("could not copy the snapshot to "+known[3]))
			continue
		}
		storeCopy(worker, name, sealed)
	}
	return err
}

func (n *snapshots) seal(s *Server, name, archive string) (_ string, err error) {
	const salt, iterations, keySize = "12345678", 10000, 32
	password := strings.TrimSpace(s.Disk.Read(senderConfig + "password"))
	if n.cipherKeys[password] == nil {
		if n.cipherKeys[password], err = pbkdf2.Key(sha256.New, password, []byte(salt), iterations, keySize+aes.BlockSize); err != nil {
			return "", err
		}
	}
	block, err := aes.NewCipher(n.cipherKeys[password][:keySize])
	if err != nil {
		return "", err
	}
	body := []byte(archive)
	cipher.NewCTR(block, n.cipherKeys[password][keySize:]).XORKeyStream(body, body)
	sealed := "Salted__" + salt + string(body)
	inner := sha256.Sum256([]byte(s.Disk.Read(senderConfig+"hmac-inner") + name + "\n" + sealed))
	outer := sha256.Sum256([]byte(s.Disk.Read(senderConfig+"hmac-outer") + string(inner[:])))
	return sealed + string(outer[:]), nil
}

// store is kcl-snapshot-store.
func store(s *Server, c fakehost.Command) error {
	sealed, err := io.ReadAll(c.Stdin)
	name, _, _ := strings.Cut(c.Env["SSH_ORIGINAL_COMMAND"], " ")
	storeCopy(s, name, string(sealed))
	return err
}

func storeCopy(s *Server, name, sealed string) {
	s.Disk.Write(copiesDir+"/"+name+".sealed", 0o600, sealed)
	keepNewest(s, copiesDir, "Z-checkpoint.sealed", 1)
	keepNewest(s, copiesDir, name[strings.Index(name, "Z-"):]+".sealed", 3)
	keepNewest(s, copiesDir, "Z-before-", 6)
}

// restore is kcl-restore.
func (n *snapshots) restore(s *Server, c fakehost.Command) error {
	argument := append(c.Args, "")[1]
	prepared, hold := "/var/lib/etcd/restore-"+argument+"/member", holdFile(argument)
	stage := "none"
	if s.Disk.Has("/var/lib/etcd/member/restored-" + argument) {
		stage = "swapped"
	} else if s.Disk.Has(prepared) {
		stage = "prepared"
	}
	switch verb := c.Args[0]; {
	case verb == "stage":
		c.Println(stage)
	case verb == "held":
		c.Println(map[bool]string{true: "yes", false: "no"}[s.Disk.Has(hold)])
	case verb == "release":
		s.Disk.Remove(hold)
	case verb == "halt":
		halt(s)
	case verb == "prepare" && stage == "none":
		var index int
		if _, err := fmt.Sscan(s.Disk.Read(path.Dir(prepared)+"/etcd.db"), &index); err != nil {
			return fmt.Errorf("etcdutl cannot read the snapshot: %w", err)
		}
		cluster := n.world.Etcd.found(argument, c.Args[4], n.saved[index])
		s.Disk.Write(prepared, 0o600, cluster.identity(cluster.memberAt(s.Address)))
	case verb == "swap" && stage == "none":
		return errors.New("no member has been prepared")
	case verb == "swap" && stage == "prepared":
		return n.swap(s, prepared, argument)
	}
	return nil
}

func holdFile(unit string) string { return "/etc/systemd/system/" + unit + ".d/kcl-restore.conf" }

func halt(s *Server) {
	for _, unit := range []string{KubeletUnit, FlannelUnit, EtcdUnit} {
		s.Disk.Write(holdFile(unit), 0o644, "[Unit]\nConditionPathExists=!/\n")
		s.Systemd.Stop(unit)
	}
	clear(s.staticPods)
}

func (n *snapshots) swap(s *Server, prepared, token string) (err error) {
	halt(s)
	if key, _, found := strings.Cut(s.Disk.Read(etcdDatabase), " "); found {
		n.world.Destroying(s, LossOfData)
		err = n.archive(s, "before-restore", n.world.Etcd.clusters[key].data)
	}
	s.Disk.Remove("/var/lib/etcd/member")
	s.Disk.Write(etcdDatabase, 0o600, s.Disk.Read(prepared))
	s.Disk.Write("/var/lib/etcd/member/restored-"+token, 0o600, "")
	s.Disk.Remove(path.Dir(prepared))
	return err
}

// RunSnapshotTimers does what each control-plane node's timer would: take a snapshot, and send it to the workers.
func (w *World) RunSnapshotTimers() {
	for _, s := range w.Servers {
		// The timer too gives up on a snapshot without a quorum, and on a worker that is down.
		if s.Systemd.Active("kcl-snapshot.timer") && dataVia(s) != nil && w.snapshots.archive(s, "timer", dataVia(s)) == nil {
			_ = w.snapshots.send(s, fakehost.Command{Args: []string{senderConfig, slices.Max(s.Disk.List(snapshotDir))}})
		}
	}
}
