package release

import "fmt"

// Age adds age, for which no checksum is published.
func (s Site) Age(version, bin string) error {
	return s.archive(fmt.Sprintf("%s/age-v%s-linux-%s.tar.gz", github("FiloSottile/age", version), version, arch), "age/", bin, "age")
}
