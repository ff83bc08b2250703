package record

import apivalidation "k8s.io/apimachinery/pkg/api/validation"

// Room returns how many more bytes a pod's annotations can take. It is negative past the limit.
func Room(annotations map[string]string) int {
	room := apivalidation.TotalAnnotationSizeLimitB
	for key, value := range annotations {
		room -= len(key) + len(value)
	}
	return room
}

// Growth returns how many bytes it adds to give key this text. A nil text removes the key.
func Growth(annotations map[string]string, key string, text *string) (bytes int) {
	if old, had := annotations[key]; had {
		bytes -= len(key) + len(old)
	}
	if text != nil {
		bytes += len(key) + len(*text)
	}
	return bytes
}
