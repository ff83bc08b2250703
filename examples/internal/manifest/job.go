package manifest

import (
	"encoding/json"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/utils/ptr"
)

// A Job has the fields of a Job's spec that decide whether the server takes an update. Go's own
// type lacks some of them in the oldest k8s.io/api that this module builds with.
type Job struct {
	Suspend              bool                      `json:"suspend"`
	Parallelism          *int32                    `json:"parallelism"`
	Completions          *int32                    `json:"completions"`
	CompletionMode       batchv1.CompletionMode    `json:"completionMode"`
	BackoffLimitPerIndex *int32                    `json:"backoffLimitPerIndex"`
	PodFailurePolicy     *batchv1.PodFailurePolicy `json:"podFailurePolicy"`
	SuccessPolicy        *json.RawMessage          `json:"successPolicy"`
	ManagedBy            string                    `json:"managedBy"`

	// CreatedEachTime says that the Job is never updated: it has generateName, or is a hook of Helm or Argo CD.
	CreatedEachTime bool `json:"-"`
}

// JobLabels returns the keys that the server adds to the template of a Job.
func JobLabels() []string {
	return []string{batchv1.JobNameLabel, batchv1.ControllerUidLabel, "job-name", "controller-uid"}
}

func (o *object) job(limit *itemLimit) (*Job, error) {
	if err := limit.check(lookup(o.Object, "spec.podFailurePolicy"), keys("spec.podFailurePolicy")); err != nil {
		return nil, err
	}
	annotations, _ := lookup(o.Object, "metadata.annotations").(jsonObject)
	isHook := annotations["helm.sh/hook"] != nil || annotations["argocd.argoproj.io/hook"] != nil
	job := &Job{CreatedEachTime: isHook || o.GetName() == "" && o.GetGenerateName() != ""}
	_, err := decode(o.Object["spec"], "spec", job)
	if o.GetUID() != "" && ptr.Deref(job.Completions, 0) == 1 && ptr.Deref(job.Parallelism, 0) == 1 {
		// The server gives these to a Job that has neither, so a saved Job's file may have left them out.
		job.Completions, job.Parallelism = nil, nil
	}
	return job, err
}
