package target

import "testing"

func TestPairKey(t *testing.T) {
	for _, tt := range []struct {
		past, present string
		want          bool
	}{
		{"past_key_values.0.key", "present.0.key", true},
		{"past_key_values.11.decoder.value", "present.11.decoder.value", true},
		{"past_key_in3", "past_key_out3", true},
		{"past_0", "present_0", true},
		{"kv_cache_k_2", "new_kv_cache_k_2", true},
		{"past_key_values.0.key", "present.0.value", false},
		{"past_key_values.1.key", "present.11.key", false},
	} {
		if got := pairKey(tt.past) == pairKey(tt.present); got != tt.want {
			t.Errorf("%s pairs with %s: %v, want %v", tt.past, tt.present, got, tt.want)
		}
	}
}
