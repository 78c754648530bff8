package cloud

import (
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"time"
)

const (
	maxCacheFile = 64 << 10
	// lastMinutes is too little of a token's life to begin a run on, if that can be helped.
	lastMinutes = 10 * time.Minute
)

// TokenCache keeps tokens between commands, a file each. A nil one keeps none.
type TokenCache struct {
	Dir string
	// Write makes a file that only its owner can read, whole or not at all.
	Write func(path string, data []byte) error
}

type cachedToken struct {
	Key     string    `json:"key"`
	Token   string    `json:"token"`
	Issued  time.Time `json:"issued"`
	Expires time.Time `json:"expires"`
}

// nearlyOver leaves a token that never had long three quarters of its life.
func (t cachedToken) nearlyOver() bool {
	return time.Until(t.Expires) < min(lastMinutes, t.Expires.Sub(t.Issued)/4)
}

// parseCachedToken accepts only a live token that was saved under this key.
func parseCachedToken(data []byte, key string) (t cachedToken, ok bool) {
	if len(data) > maxCacheFile || json.Unmarshal(data, &t) != nil {
		return cachedToken{}, false
	}
	return t, t.Key == key && time.Now().Before(t.Expires) && regexp.MustCompile(`^[!-~]+$`).MatchString(t.Token)
}

func (c *TokenCache) path(key string) string { return filepath.Join(c.Dir, key+".json") }

// load takes a file that others could have read or written for none.
func (c *TokenCache) load(key string) (cachedToken, bool) {
	if c == nil {
		return cachedToken{}, false
	}
	info, err := os.Lstat(c.path(key))
	if err != nil || !info.Mode().IsRegular() || info.Mode().Perm()&0o077 != 0 && runtime.GOOS != "windows" {
		return cachedToken{}, false
	}
	file, err := os.Open(c.path(key))
	if err != nil {
		return cachedToken{}, false
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, maxCacheFile+1)) // A part does not parse.
	return parseCachedToken(data, key)
}

// save also removes the files that are of no more use.
func (c *TokenCache) save(key string, g *grant) error {
	if c == nil || g.expires.IsZero() {
		return nil
	}
	for _, other := range c.keys() {
		if _, live := c.load(other); !live {
			c.forget(other)
		}
	}
	data, err := json.Marshal(cachedToken{Key: key, Token: g.id, Issued: time.Now(), Expires: g.expires})
	if err != nil {
		return err
	}
	return c.Write(c.path(key), data)
}

func (c *TokenCache) forget(key string) {
	_ = os.Remove(c.path(key)) // If it stays, Keystone refuses it again.
}

func (c *TokenCache) keys() (keys []string) {
	files, _ := os.ReadDir(c.Dir) // No folder is no tokens.
	for _, file := range files {
		if key, ok := strings.CutSuffix(file.Name(), ".json"); ok && regexp.MustCompile(`^[0-9a-f]{64}$`).MatchString(key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// Secrets lists the cached tokens.
func (c *TokenCache) Secrets() (tokens []string) {
	for _, key := range c.keys() {
		cached, _ := c.load(key)
		tokens = append(tokens, cached.Token)
	}
	return tokens
}
