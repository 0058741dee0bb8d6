package memplan

import (
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func expectCache(t *testing.T, c *WeightsCache, size int64, objects int) {
	t.Helper()
	got, err := InspectCache(c)
	must(t, err)
	equal(t, CacheSnapshot{size, objects}, got)
}

func TestWeightsDieWithTheirLastUser(t *testing.T) {
	c := NewWeightsCache(AnyNode, Counting)
	first, err := c.FindOrCreate("w", 70<<30, func([]byte) error { return errors.New("counted bytes were filled") })
	must(t, err)
	second, err := c.Find("w")
	must(t, err)
	if _, err := c.FindOrCreate("w", 1, nil); err == nil {
		t.Error("one key served two sizes")
	}
	first.Release()
	first.Release()
	expectCache(t, c, 70<<30, 1)
	second.Release()
	expectCache(t, c, 0, 0)
	if _, err := c.Find("w"); err == nil {
		t.Error("a dead key was found")
	}
}

func TestOneBuildsWhileOthersWait(t *testing.T) {
	for _, result := range []error{nil, errors.New("no space")} {
		synctest.Test(t, func(t *testing.T) {
			c, proceed := NewWeightsCache(0, nil), make(chan struct{})
			var fills, done atomic.Int32
			for range 8 {
				go func() {
					defer done.Add(1)
					w, err := c.FindOrCreate("w", 3, func(data []byte) error {
						fills.Add(1)
						<-proceed
						copy(data, "abc")
						return result
					})
					if !errors.Is(err, result) || err == nil && string(w.Bytes()) != "abc" {
						t.Errorf("got %v, %v", w, err)
					}
				}()
			}
			synctest.Wait()
			equal(t, 0, done.Load())
			close(proceed)
			synctest.Wait()
			equal(t, []int32{1, 8}, []int32{fills.Load(), done.Load()})
			if result == nil {
				expectCache(t, c, 3, 1)
			} else {
				expectCache(t, c, 0, 0)
			}
		})
	}
}

func TestWeightsUnderContention(t *testing.T) {
	c := NewWeightsCache(0, Heap)
	var streams sync.WaitGroup
	for range 8 {
		streams.Go(func() {
			for i := range 500 {
				key := strconv.Itoa(i % 3)
				w, err := c.FindOrCreate(key, 1, func(data []byte) error { copy(data, key); return nil })
				if _, inspectErr := InspectCache(c); err != nil || inspectErr != nil || string(w.Bytes()) != key {
					t.Errorf("key %s: got %v, %v, %v", key, w, err, inspectErr)
					return
				}
				w.Release()
			}
		})
	}
	streams.Wait()
	expectCache(t, c, 0, 0)
}
