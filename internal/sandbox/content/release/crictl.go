package release

import "fmt"

// Crictl adds crictl. Its checksum file holds the hash alone.
func (s Site) Crictl(version, bin string) error {
	file := fmt.Sprintf("%s/crictl-v%s-linux-%s.tar.gz", github("kubernetes-sigs/cri-tools", version), version, arch)
	if err := s.archive(file, "", bin, "crictl"); err != nil {
		return err
	}
	sum, err := s.sha256(file)
	if err != nil {
		return err
	}
	return s.write(file+".sha256", sum+"\n")
}
