package cli

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/users"
	"k8s.io/client-go/tools/clientcmd"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/provision/credential"
	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/state"
)

const (
	ownTrustee    = "identity: {mode: trust}\n"
	namedTrustee  = "identity: {mode: trust, trustee: " + api.TrusteeCloud + "}\n"
	appCredential = "identity: {mode: application-credential}\n"
)

// eachIdentity runs a test on a cluster that has its credential and no server, for each kind that kcl makes.
func eachIdentity(t *testing.T, test func(w *world, file string)) {
	t.Parallel()
	for name, rest := range map[string]string{"own trustee": ownTrustee, "named trustee": namedTrustee, "application credential": appCredential} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, api.Options{})
			w.create(minimal+rest, "--until", "trust").is(t, 0)
			test(w, minimal+rest)
		})
	}
}

func (w *world) saved() state.Cluster {
	stores, err := state.Home(w.env["KCL_HOME"]).List("demo")
	w.check(err)
	return stores[0].Cluster()
}

// works logs in with a record's credential.
func (w *world) works(record state.Cluster) bool {
	err := credential.Manager{Session: w.session(api.MemberCloud), Login: w.loginTo}.Try(w.Context(), record)
	if err != nil && !credential.IsDead(err) {
		w.Fatal(err)
	}
	return err == nil
}

// swapMembers gives the cluster's entry the other member's login.
func (w *world) swapMembers() {
	w.editClouds(strings.NewReplacer(" sandbox:", " sandbox-colleague:", " sandbox-colleague:", " sandbox:").Replace)
}

func (w *world) dismiss(name string) {
	i := slices.IndexFunc(w.empty, func(r api.Resource) bool { return r.Kind == "user" && r.Name == name })
	w.check(users.Delete(w.Context(), w.session(api.AdminCloud).Identity, w.empty[i].ID).Err)
	w.empty = slices.Delete(w.empty, i, i+1)
}

func (w *world) rotate(flags ...string) result {
	return w.kcl(append([]string{"rotate", "credential", "--yes"}, flags...)...)
}

func (w *world) hasReplaced(old state.Cluster, census map[string]int) {
	w.Helper()
	now := w.saved()
	if now.Credential.ID == old.Credential.ID || now.Credential.Secret == old.Credential.Secret && old.Credential.Secret != "" || !w.works(now) || w.works(old) {
		w.Fatalf("%+v has not replaced %+v", now.Credential, old.Credential)
	}
	if diff := cmp.Diff(census, w.census()); diff != "" || len(now.Credentials()) != 1 {
		w.Fatalf("the state has %d credentials, and the cloud differs:\n%s", len(now.Credentials()), diff)
	}
}

func (w *world) deleteLeaksNothing() {
	w.Helper()
	w.kcl("delete", "demo", "--yes").is(w.T, 0)
	w.hasOnly(w.empty)
}

func TestRotateCredentialReplacesIt(t *testing.T) {
	eachIdentity(t, func(w *world, file string) {
		old, census := w.saved(), w.census()
		w.takeWrites()
		w.rotate("--dry-run").is(w.T, 0, "with the permissions of demo", old.Credential.ID)
		if writes := w.takeWrites(); len(writes) > 0 || !cmp.Equal(old.Rotation, w.saved().Rotation) {
			w.Fatalf("the dry run wrote %q", writes)
		}
		r := w.rotate("-o", "json").is(w.T, 0)
		w.hasReplaced(old, census)
		second := w.saved()
		if secret := second.Credential.Secret; secret != "" && strings.Contains(r.stdout+r.stderr, secret) {
			w.Error("the secret was printed")
		}
		w.rotate("--dry-run").is(w.T, 0, "Nothing to change", "--again")
		w.create(file, "--until", "trust", "--dry-run").is(w.T, 0, "Nothing to change")
		w.rotate("--again").is(w.T, 0)
		w.hasReplaced(second, census)

		third := w.saved()
		runWith(Process{Args: []string{"rotate", "credential", "-y"}, Now: func() time.Time { return time.Now().Add(16 * time.Minute) }}, w.env).is(w.T, 0)
		w.hasReplaced(third, census)
		w.env["KCL_HOME"] = w.TempDir()
		w.deleteLeaksNothing()
	})
}

func TestRotateCredentialSurvivesACrashAtAnyWrite(t *testing.T) {
	eachIdentity(t, func(w *world, file string) {
		census := w.census()
		w.takeWrites()
		w.rotate().is(w.T, 0)
		cuts := w.cutsOf()
		w.deleteLeaksNothing()
		sequels := map[string]func(old state.Cluster){
			"delete":               func(state.Cluster) {},
			"delete with no state": func(state.Cluster) { w.env["KCL_HOME"] = w.TempDir() },
			"create, and again": func(old state.Cluster) {
				before := w.cloud.Resources()
				w.create(file, "--until", "trust").is(w.T, 0)
				w.hasOnly(before)
				w.kcl("status").is(w.T, 0, "Run `kcl rotate credential` again")
				w.rotate().is(w.T, 0, "resumes where")
				w.hasReplaced(old, census)
				w.rotate("--dry-run").is(w.T, 0, "Nothing to change")
			},
		}
		for _, at := range cuts {
			for name, sequel := range sequels {
				w.Log(at, name)
				w.env["KCL_HOME"] = w.TempDir()
				w.create(file, "--until", "trust").is(w.T, 0)
				old := w.saved()
				w.runUntil(at, "", "rotate", "credential", "--yes")
				if !w.works(w.saved()) {
					w.Fatal("the cluster's credential is dead")
				}
				sequel(old)
				w.deleteLeaksNothing()
			}
		}
	})
}

func TestRotateCredentialAfterItsOwnerHasLeft(t *testing.T) {
	eachIdentity(t, func(w *world, file string) {
		old, census := w.saved(), w.census()
		w.swapMembers()
		w.dismiss("demo")
		w.create(file, "--until", "trust").is(w.T, 0)
		said := "no longer works"
		if strings.HasSuffix(file, ownTrustee) {
			said = "- trustee"
		}
		w.rotate().is(w.T, 0, "with the permissions of colleague", said)
		w.hasReplaced(old, census)
		w.kcl("status", "-o", "json").is(w.T, 0, `"credentialOwner":"colleague"`, `with the permissions of colleague"`)
		w.deleteLeaksNothing()
	})
}

func TestRotateCredentialNamesWhatOnlyItsOwnerCanRevoke(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal+appCredential, "--until", "trust").is(t, 0)
	old, census := w.saved(), w.census()
	removal := "openstack application credential delete " + old.Credential.ID
	w.swapMembers()
	w.rotate().is(t, 0, "Only demo", removal)
	if left := w.saved().Rotation.OldCredentials; len(left) != 1 || left[0].Secret != "" || !w.works(old) {
		t.Fatalf("left: %+v", left)
	}
	w.kcl("delete", "demo", "--dry-run").is(t, 0, removal)

	// The first member takes it back, which revokes their own and leaves the colleague's.
	theirs := w.saved()
	w.swapMembers()
	w.rotate().is(t, 0, "Only colleague")
	if census["application_credential"]++; w.works(old) || !w.works(theirs) || !cmp.Equal(census, w.census()) {
		t.Fatalf("the cloud has %v", w.census())
	}
	w.kcl("delete", "demo", "--yes").is(t, 0, theirs.Credential.ID)
	w.swapMembers()
	w.deleteLeaksNothing()
}

func TestRotateCredentialTakesOverAnotherMembersRotation(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal+ownTrustee, "--until", "trust").is(t, 0)
	old, census := w.saved(), w.census()
	w.runUntil(cut{"POST /identity/v3/OS-TRUST/trusts #1", true}, "", "rotate", "credential", "--yes")
	w.swapMembers()
	w.rotate().is(t, 0, "with the permissions of colleague")
	w.hasReplaced(old, census)
	w.deleteLeaksNothing()
}

func TestAMemberWithoutTheTrusteeAdminUsesTheTrustAndCanLeaveIt(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal, "--until", "trust").is(t, 0)
	old, whole := w.saved(), w.clouds()
	w.swapMembers()
	w.editClouds(strings.NewReplacer(" "+api.TrusteeAdminCloud+":", " hidden:").Replace)
	w.create(minimal, "--until", "network").is(t, 0)
	w.rotate().is(t, 3, "--mode application-credential")
	w.rotate("--mode", "application-credential").is(t, 0, "Only demo", old.Credential.ID)
	if now := w.saved(); now.Choices.IdentityMode != "application-credential" || !w.works(now) {
		t.Fatalf("got %+v", now.Credential)
	}
	w.create(minimal, "--until", "network", "--dry-run").is(t, 0, "Nothing to change")
	w.kcl("delete", "demo", "--yes").is(t, 0, old.Credential.ID)
	w.editClouds(func(string) string { return whole })
	w.deleteLeaksNothing()
}

func TestTheOldCredentialStaysWhileTheNewOneDoesNotWork(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal+ownTrustee, "--until", "trust").is(t, 0)
	old, census := w.saved(), w.census()
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if r.URL.RawQuery == "limit=1" {
			rw.WriteHeader(http.StatusForbidden)
			return
		}
		cloud.ServeHTTP(rw, r)
	})
	w.rotate().is(t, 1, "does not work")
	w.interceptWith(nil)
	if w.saved().Credential != old.Credential || !w.works(old) {
		t.Fatal("the old credential was given up")
	}
	w.rotate().is(t, 0)
	w.hasReplaced(old, census)
}

func TestRotateCredentialThatKclDoesNotMake(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal+"identity: {mode: none}", "--until", "trust").is(t, 0)
	w.rotate().is(t, 0, "has no credential", "needed no change")
	w.rotate("--mode", "trust").is(t, 3)
	w.rotate("--mode", "none").is(t, 2, "Choose one of")
	w.kcl("rotate").is(t, 2, "certs, credential")
	w.kcl("rotate", "everything").is(t, 2)
	w.kcl("rotate", "certs", "--yes").is(t, 3, "has not finished")
	w.deleteLeaksNothing()

	w.create(minimal+"identity: {mode: supplied, credential: "+api.ColleagueCloud+"}", "--until", "trust").is(t, 0)
	w.rotate().is(t, 0, "revoke that yourself")
	w.rotate("--mode", "application-credential").is(t, 0, "does not revoke the supplied", "Set identity.mode to application-credential")
	w.counts(map[string]int{"application_credential": 1})
	w.rotate("--mode", "supplied").is(t, 0)
	w.counts(map[string]int{"application_credential": 0})
	w.kcl("status").is(t, 0, "supplied, by the entry "+api.ColleagueCloud)
	w.dismiss("colleague")
	w.rotate().is(t, 3, "identity.credential")
	w.deleteLeaksNothing()
}

func TestKubeconfigForAUser(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal, "--until", "network").is(t, 0)
	for flags, want := range map[string]string{
		"":           "kcl-demo kcl-admin [kubeadm:cluster-admins] 8760h0m0s",
		"--ttl 10m":  "kcl-demo kcl-admin [kubeadm:cluster-admins] 10m0s",
		"--user ada": "ada@kcl-demo ada [] 24h0m0s",
		"--user kcl-admin --group a,b --group cdef --ttl 8h": "kcl-admin@kcl-demo kcl-admin [a,b cdef] 8h0m0s",
	} {
		config, err := clientcmd.Load([]byte(w.kcl(strings.Fields("kubeconfig "+flags)...).is(t, 0).stdout))
		w.check(err)
		block, _ := pem.Decode(config.AuthInfos[config.CurrentContext].ClientCertificateData)
		cert, err := x509.ParseCertificate(block.Bytes)
		w.check(err)
		if got := fmt.Sprint(config.CurrentContext, " ", cert.Subject.CommonName, " ", cert.Subject.Organization, " ", time.Until(cert.NotAfter).Round(time.Minute)); got != want {
			t.Errorf("%q gave %s", flags, got)
		}
	}
	for _, flags := range [][]string{
		{"--user", ""}, {"--group", "a"}, {"--user", "a", "--group", ""}, {"--user", "a\nb"}, {"--user", "system:kube-controller-manager"},
		{"--ttl", "0"}, {"--ttl", "-1h"}, {"--ttl", "1d"}, {"--ttl", "100000h"},
	} {
		if r := w.kcl(append([]string{"kubeconfig"}, flags...)...).is(t, 2); r.stdout != "" {
			t.Errorf("%q printed %s", flags, r.stdout)
		}
	}

	w.env["KUBECONFIG"] = filepath.Join(t.TempDir(), "config")
	w.kcl("kubeconfig", "--merge").is(t, 0)
	w.kcl("kubeconfig", "--merge", "--user", "ada").is(t, 0, "only the permissions that role bindings grant")
	text, err := os.ReadFile(w.env["KUBECONFIG"])
	w.check(err)
	if merged, _ := clientcmd.Load(text); len(merged.AuthInfos) != 2 {
		t.Errorf("the user has taken the administrator's place: %v", merged.Contexts)
	}
}

func (w *world) loginTo(ctx context.Context, name string) (*cloud.Login, error) {
	config, err := cloud.LoadConfig(func(name string) string { return w.env[name] })
	w.check(err)
	entry, err := config.Entry(name, "")
	w.check(err)
	return entry.Login(ctx, slog.New(slog.DiscardHandler))
}
