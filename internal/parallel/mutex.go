package parallel

import "sync"

// Mutex is for a lock that is held during a network call. Its waiters block on a channel, because a goroutine that waits
// for a sync.Mutex keeps the simulated clock of testing/synctest from advancing. The zero value is unlocked.
type Mutex struct {
	once sync.Once
	held chan struct{}
}

// Lock waits until the mutex is free, and takes it.
func (m *Mutex) Lock() {
	m.once.Do(func() { m.held = make(chan struct{}, 1) })
	m.held <- struct{}{}
}

// Unlock frees the mutex.
func (m *Mutex) Unlock() { <-m.held }
