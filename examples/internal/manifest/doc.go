// Package manifest finds the pod template in a file as people and kubectl save them.
//
// [ReadFile] takes YAML or JSON, in UTF-8 or UTF-16, with any number of documents. Exactly one of
// them, or one item of a List, must be a workload:
//
//   - a Pod, a PodTemplate, or a bare template of metadata and spec;
//   - anything with a pod template at spec.template, custom resources included;
//   - a CronJob.
//
// Other objects, such as a Service, are passed over. The template stays JSON, because decoding it
// would drop the fields that this program's Kubernetes types lack.
package manifest
