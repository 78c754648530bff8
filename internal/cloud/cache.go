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
	// minLifeLeft is the least remaining life with which a cached token starts a run, if a new login is possible.
	minLifeLeft = 10 * time.Minute
)

// TokenCache keeps tokens between commands, one in each file. A nil cache keeps none.
type TokenCache struct {
	Dir string
	// Write atomically writes a file that only its owner can read.
	Write func(path string, data []byte) error
}

type cachedToken struct {
	Key     string    `json:"key"`
	Token   string    `json:"token"`
	Issued  time.Time `json:"issued"`
	Expires time.Time `json:"expires"`
}

// expiresSoon is true in a token's last minutes or, for a short-lived token, in the last quarter of its life.
func (t cachedToken) expiresSoon() bool {
	return time.Until(t.Expires) < min(minLifeLeft, t.Expires.Sub(t.Issued)/4)
}

// parseCachedToken accepts only a live token that was saved under this key.
func parseCachedToken(data []byte, key string) (t cachedToken, ok bool) {
	if len(data) > maxCacheFile || json.Unmarshal(data, &t) != nil {
		return cachedToken{}, false
	}
	return t, t.Key == key && time.Now().Before(t.Expires) && regexp.MustCompile(`^[!-~]+$`).MatchString(t.Token)
}

func (c *TokenCache) path(key string) string { return filepath.Join(c.Dir, key+".json") }

// load ignores a file that other users could have read or written.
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
	data, _ := io.ReadAll(io.LimitReader(file, maxCacheFile+1)) // A partial read fails to parse.
	return parseCachedToken(data, key)
}

// save also removes the files of expired or unusable tokens.
func (c *TokenCache) save(key string, g *issuedToken) error {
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
	files, _ := os.ReadDir(c.Dir) // A missing directory holds no tokens.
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
