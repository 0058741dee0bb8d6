package onnxruntime

import "sync"

// maxMemo is the most results that a memo keeps. Tuning asks for fewer, and a long sweep for none twice.
const maxMemo = 64

// A memo keeps results that tuning asks for again, under settings that do not change them.
// It is safe for concurrent use, and those who share a result must not change it.
type memo[K comparable, V any] struct {
	mu      sync.Mutex
	results map[K]func() (V, error)
}

// get returns the result for a key, and computes it if no caller has.
func (m *memo[K, V]) get(key K, compute func() (V, error)) (V, error) {
	m.mu.Lock()
	result, known := m.results[key]
	if !known {
		if m.results == nil || len(m.results) == maxMemo {
			m.results = map[K]func() (V, error){}
		}
		result = sync.OnceValues(compute)
		m.results[key] = result
	}
	m.mu.Unlock()

	value, err := result()
	if err != nil { // the next caller may have more time
		m.mu.Lock()
		delete(m.results, key)
		m.mu.Unlock()
	}
	return value, err
}
