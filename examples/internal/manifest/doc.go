// Package manifest finds the pod templates in a file as people, kubectl and Helm save them.
//
// [Read] uses kubectl's decoder: YAML or JSON, in UTF-8 or UTF-16, with any number of documents
// and Lists. These are workloads:
//
//   - a Pod, a PodTemplate, or a bare template of metadata and spec;
//   - anything with a pod template at spec.template, custom resources included;
//   - a CronJob;
//   - the leaders of a LeaderWorkerSet, and its workers.
//
// Other objects, such as a Service, are passed over. A template stays JSON, because decoding it
// would drop the fields that this program's Kubernetes types lack.
package manifest
