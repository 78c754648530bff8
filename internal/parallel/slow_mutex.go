package parallel

import "sync"

// SlowMutex is a mutex that may be held during a call which sleeps between its tries. The fake clock of testing/synctest
// stands still while a goroutine waits for a sync.Mutex, so this waits on a channel. Its zero value is unlocked.
type SlowMutex struct {
	once sync.Once
	slot chan struct{}
}

// Lock waits until the mutex is free, and takes it.
func (m *SlowMutex) Lock() {
	m.once.Do(func() { m.slot = make(chan struct{}, 1) })
	m.slot <- struct{}{}
}

// Unlock frees the mutex.
func (m *SlowMutex) Unlock() { <-m.slot }
