package addons

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"
)

const (
	// maxTotalSize and maxAliasSize apply to all of a cluster's manifests together.
	maxTotalSize = 64 << 20
	maxAliasSize = 8 << 20
	maxDepth     = 128
	// valueOverhead is added to the length of each value, so that many empty ones count too.
	valueOverhead = 16
)

// ErrTooLarge means that the manifests are over a limit that they share, so no further one can be parsed.
var ErrTooLarge = errors.New("the manifests are too large")

// Parser reads the manifests of one cluster, and limits the memory that they take together.
type Parser struct {
	totalSize, aliasSize int
}

// checkExpansion measures what a manifest's aliases would add, before anything is expanded.
func (p *Parser) checkExpansion(text []byte) error {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for number := 1; ; number++ {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return notYAML(number, err)
		}
		if err := p.measure(&document, 0, 0); err != nil {
			return err
		}
	}
}

// measure visits a value as often as aliases repeat it. aliasLine is the line of the outermost alias that led to it, or 0.
func (p *Parser) measure(n *yaml.Node, depth, aliasLine int) error {
	if n.Kind == yaml.AliasNode {
		n, aliasLine = n.Alias, cmp.Or(aliasLine, n.Line)
	}
	if aliasLine > 0 {
		p.aliasSize += len(n.Value) + valueOverhead + depth
	}
	switch {
	case p.aliasSize > maxAliasSize:
		return fmt.Errorf("%w: at line %d, their YAML aliases expand to more than the limit of %d MiB", ErrTooLarge, aliasLine, maxAliasSize>>20)
	case depth > maxDepth && aliasLine > 0:
		return fmt.Errorf("the YAML alias at line %d refers to itself, or nests values more than %d levels deep", aliasLine, maxDepth)
	case depth > maxDepth:
		return fmt.Errorf("the value at line %d is nested more than %d levels deep", n.Line, maxDepth)
	}
	for _, child := range n.Content {
		if err := p.measure(child, depth+1, aliasLine); err != nil {
			return err
		}
	}
	return nil
}
