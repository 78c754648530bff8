package addons

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"example.com/kcl/internal/cloudconf"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
)

func inputs(c Cloud, file string) Inputs {
	doc := must(clusterfile.Parse("c.yaml", strings.NewReader("name: demo\nimage: debian-12\nflavor: m1.medium\n"+file)))
	return Inputs{Cluster: must(clusterfile.Resolve(spec.Defaults(), nil, doc)).Cluster, Config: must(Configure(c)), APIHost: "api", APIPort: 6443, Salt: "salt"}
}

func allObjects(in Inputs) []*Object {
	objects := []*Object{in.Config.Secret()}
	for _, a := range Enabled(someCloud().Choices.Addons) {
		objects = append(objects, must(a.Objects(in))...)
	}
	return objects
}

func pods(objects []*Object) map[string]corev1.PodTemplateSpec {
	found := map[string]corev1.PodTemplateSpec{}
	for _, o := range objects {
		var workload struct {
			Spec struct{ Template corev1.PodTemplateSpec }
		}
		if must(0, json.Unmarshal(must(o.MarshalJSON()), &workload)); len(workload.Spec.Template.Spec.Containers) > 0 {
			found[o.GetName()] = workload.Spec.Template
		}
	}
	return found
}

// mounted returns the files that a container gets from Secrets and ConfigMaps, and the other directories that it mounts.
func mounted(objects []*Object, pod corev1.PodSpec, c corev1.Container) (files map[string]string, dirs []string) {
	files = map[string]string{}
	for _, mount := range c.VolumeMounts {
		volume := pod.Volumes[slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]
		var source string
		switch {
		case volume.Secret != nil:
			source = "Secret kube-system/" + volume.Secret.SecretName
		case volume.ConfigMap != nil:
			source = "ConfigMap kube-system/" + volume.ConfigMap.Name
		default:
			dirs = append(dirs, mount.MountPath)
			continue
		}
		for key, value := range objects[slices.IndexFunc(objects, func(o *Object) bool { return Name(o) == source })].Object["data"].(map[string]any) {
			text := value.(string)
			if volume.Secret != nil {
				text = string(must(base64.StdEncoding.DecodeString(text)))
			}
			files[path.Join(mount.MountPath, key)] = text
		}
	}
	return files, dirs
}

// pathsNamed lists the paths in a container's arguments, and in the files that those name.
func pathsNamed(c corev1.Container, files map[string]string) (paths []string) {
	find := regexp.MustCompile(`(?m)(?:=|unix://|= "|: ")(/[^"\s]+)`)
	// The kubelet opens this one, on the node.
	texts := slices.DeleteFunc(slices.Clone(c.Args), func(arg string) bool { return strings.HasPrefix(arg, "--kubelet-registration-path") })
	for i := 0; i < len(texts); i++ {
		for _, match := range find.FindAllStringSubmatch(texts[i], -1) {
			paths, texts = append(paths, match[1]), append(texts, files[match[1]])
		}
	}
	return paths
}

func TestEveryPathThatIsNamedIsMountedAndTheCAReachesEachCaller(t *testing.T) {
	objects := allObjects(inputs(someCloud(), ""))
	var trusting []string
	for name, pod := range pods(objects) {
		for _, c := range pod.Spec.Containers {
			files, dirs := mounted(objects, pod.Spec, c)
			for _, named := range pathsNamed(c, files) {
				text, isFile := files[named]
				if !isFile && !slices.Contains(dirs, named) && !slices.Contains(dirs, path.Dir(named)) {
					t.Errorf("%s of %s is told of %s, and lacks it", c.Name, name, named)
				}
				if text == "the CA" {
					trusting = append(trusting, name)
				}
			}
		}
	}
	if slices.Sort(trusting); !slices.Equal(trusting, []string{"cinder-csi-controller", "cloud-controller", "octavia-ingress"}) {
		t.Errorf("the CA is used by %v", trusting)
	}

	public := someCloud()
	public.Choices.Addons.CA = ""
	if files := must(Configure(public)).files; strings.Contains(fmt.Sprint(files), "ca-file") {
		t.Errorf("with no CA: %v", files)
	}
}

func TestPodsThatCanRunOnAWorkerHaveNoCredential(t *testing.T) {
	c := someCloud()
	c.Proxy, c.Overrides = map[string]string{"https_proxy": "http://me:hush@proxy"}, cloudconf.File{cloudconf.Metadata: {"search-order": {"configDrive"}}}
	objects, onWorkers := allObjects(inputs(c, "")), 0
	for name, pod := range pods(objects) {
		if value, confined := pod.Spec.NodeSelector[spec.ControlPlaneRole]; confined && value == "" {
			if from := pod.Spec.Containers[0].EnvFrom; len(from) != 1 || from[0].SecretRef.Name != must(Configure(c)).ProxySecret().GetName() {
				t.Errorf("%s lacks the proxy", name)
			}
			continue
		}
		onWorkers++
		files, _ := mounted(objects, pod.Spec, pod.Spec.Containers[0])
		text := strings.ToLower(string(must(json.Marshal([]any{pod, files}))))
		if strings.Contains(text, "secret") || strings.Contains(text, "hush") || !strings.Contains(text, "configdrive") || *pod.Spec.AutomountServiceAccountToken {
			t.Errorf("%s: %s", name, text)
		}
	}
	if onWorkers != 1 {
		t.Errorf("%d kinds of pod run on workers", onWorkers)
	}
}

// releaseOf knows that the CSI driver of 1.33 cannot find a Cinder that is listed as block-storage.
func releaseOf(a Addon, provider string) string {
	if a == CinderCSI && provider == "v1.33.1" {
		return "v1.34.1"
	}
	return provider
}

func TestPodsHaveTheirReleaseTheClustersIDAndTheUsersTaints(t *testing.T) {
	for file, release := range map[string]string{"version: 1.33.2": "v1.33.1", "version: 1.34.0": "v1.34.1", "components: {cloudProvider: {version: v1.34.9}}": "v1.34.9"} {
		in := inputs(someCloud(), file+"\ncontrolPlane: {taints: ['mine=1:NoExecute']}")
		for _, a := range Enabled(someCloud().Choices.Addons) {
			pulled := map[string]bool{}
			for name, pod := range pods(must(a.Objects(in))) {
				for _, c := range pod.Spec.Containers {
					pulled[c.Image] = true
				}
				main := pod.Spec.Containers[0]
				told := a == Ingress || slices.Contains(main.Env, corev1.EnvVar{Name: "CLUSTER_ID", Value: "kcl-demo-0123"}) && strings.Contains(fmt.Sprint(main.Args), "=$(CLUSTER_ID)")
				tolerates := slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == "mine" || t.Key == "" })
				want := releaseOf(a, release)
				if !strings.HasSuffix(main.Image, ":"+want) || !told || !tolerates {
					t.Errorf("%s: %s: %+v", file, name, pod.Spec)
				}
			}
			if listed := a.Images(in.Cluster); !slices.Equal(slices.Sorted(maps.Keys(pulled)), slices.Sorted(slices.Values(listed))) {
				t.Errorf("%s pulls %v, and lists %v", a, pulled, listed)
			}
		}
	}
}

func TestAChangeRestartsThePodsThatReadIt(t *testing.T) {
	const callers = "cinder-csi-controller cloud-controller octavia-ingress"
	before := pods(allObjects(inputs(someCloud(), "")))
	for name, c := range map[string]struct {
		edit func(*Cloud)
		want string
	}{
		"nothing":  {func(*Cloud) {}, ""},
		"password": {func(c *Cloud) { c.Login.Set("password", "new") }, callers},
		"CA":       {func(c *Cloud) { c.Choices.Addons.CA = "new" }, callers},
		"zone":     {func(c *Cloud) { c.Choices.Addons.VolumeZone = "nova" }, "cinder-csi-controller cinder-csi-node cloud-controller"},
	} {
		cloud := someCloud()
		c.edit(&cloud)
		after := pods(allObjects(inputs(cloud, "")))
		maps.DeleteFunc(after, func(pod string, p corev1.PodTemplateSpec) bool {
			return p.Annotations[Checksum] == before[pod].Annotations[Checksum]
		})
		if got := strings.Join(slices.Sorted(maps.Keys(after)), " "); got != c.want {
			t.Errorf("a change of %s restarts %q, want %q", name, got, c.want)
		}
	}
}

func TestStorageClassNamesAZoneOnlyWhereCinderLacksNovas(t *testing.T) {
	for zone, want := range map[string]string{"": "<nil>", "nova": "map[availability:nova]"} {
		c := someCloud()
		c.Choices.Addons.VolumeZone = zone
		in := inputs(c, "")
		objects := allObjects(in)
		class := objects[slices.IndexFunc(objects, func(o *Object) bool { return o.GetKind() == "StorageClass" })]
		if got := fmt.Sprint(class.Object["parameters"]); got != want || strings.Contains(in.Config.files[confFile], "ignore-volume-az") != (zone != "") {
			t.Errorf("zone %q: %s, %s", zone, got, in.Config.files[confFile])
		}
	}
}
