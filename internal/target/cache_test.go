package target

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

func small(image string) *corev1.PodTemplateSpec {
	return &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "a", Image: image}}}}
}

func TestTheCacheKeepsTheLastUsedTargets(t *testing.T) {
	cache, seen := NewCache(2), map[*corev1.PodTemplateSpec]bool{}
	var hits []bool
	for _, image := range []string{"a", "b", "a", "c", "a", "b"} {
		target, err := cache.New(small(image), Options{Priorities: map[string]int{"a": 1, "b": 2, "c": 3}})
		require.NoError(t, err)
		hits, seen[target.Template] = append(hits, seen[target.Template]), true
	}
	require.Equal(t, []bool{false, false, true, false, true, false}, hits)
	require.Equal(t, 2, cache.entries.Len())
}

// visit gives v and each value inside it another value in turn, and calls changed after each.
func visit(t *testing.T, v reflect.Value, path string, changed func(path string)) {
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			if v.Field(i).CanSet() {
				visit(t, v.Field(i), path+"."+v.Type().Field(i).Name, changed)
			}
		}
		return
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		changed(path)
		visit(t, v.Elem(), path, changed)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		changed(path)
		visit(t, v.Index(0), path+"[0]", changed)
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		store := func(path string) {
			v.Clear()
			v.SetMapIndex(key, value)
			changed(path)
		}
		store(path)
		visit(t, key, path+" key", store)
		visit(t, value, path+" value", store)
	case reflect.Func:
		v.Set(reflect.MakeFunc(v.Type(), func([]reflect.Value) []reflect.Value {
			require.FailNow(t, "preparing calls "+path, "A cache cannot compare functions, so it would serve another one's result.")
			return nil
		}))
		changed(path)
	case reflect.String:
		v.SetString("a")
		changed(path)
	case reflect.Bool:
		v.SetBool(true)
		changed(path)
	default:
		require.True(t, v.CanInt() || v.CanUint(), "%s: decide how the cache tells two values of this kind apart", path)
		v.Set(reflect.ValueOf(1).Convert(v.Type()))
		changed(path)
	}
	v.SetZero()
}

func TestEveryFieldOfATemplateAndOfTheOptionsIsInTheKey(t *testing.T) {
	var input struct {
		Template corev1.PodTemplateSpec
		Options  Options
	}
	seen := map[string]string{}
	note := func(path string) {
		var k key
		k.add(reflect.ValueOf(&input))
		require.Empty(t, seen[string(k.text)], "%s has the same key", path)
		seen[string(k.text)] = path
	}
	note("nothing")
	visit(t, reflect.ValueOf(&input).Elem(), "", note)
}

func TestAHitEqualsAFreshTargetForEveryOption(t *testing.T) {
	cache := NewCache(100)
	var options Options
	visit(t, reflect.ValueOf(&options).Elem(), "Options", func(path string) {
		fresh, wantErr := New(small("a"), options)
		for range 2 {
			cached, err := cache.New(small("a"), options)
			require.Equal(t, wantErr, err, path)
			if err != nil {
				continue
			}
			// Printing compares functions too.
			require.Equal(t, fmt.Sprint(fresh.Options), fmt.Sprint(cached.Options), path)
			want, _ := fresh.Stamp()
			got, err := cached.Stamp()
			require.NoError(t, err)
			require.Equal(t, want, got, path)
		}
	})
}
