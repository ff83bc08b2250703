package simulation

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/podupdate/podupdate/inplace"
)

// A trace tells all that happened in a sequence, with every write and every result in full.
// Nearly none is ever read, so its lines are formatted only then: arguments must not change.
type trace []line

type line struct {
	format string
	args   []any
}

func (t trace) String() string {
	var text strings.Builder
	for _, l := range t {
		fmt.Fprintf(&text, l.format+"\n", l.args...)
	}
	return text.String()
}

// brief leaves out UIDs and stamps, which say nothing that the target does not.
func (t trace) brief() string {
	text := strings.ReplaceAll(t.String(), `\"`, "")
	return regexp.MustCompile(`"uid":"[^"]*",|("[\w./-]*stamp[\w./-]*"):"[^"]*"`).ReplaceAllString(text, "$1")
}

// told is a result as a trace tells it.
type told inplace.Result

func (r told) String() string {
	return fmt.Sprintf("%s, since %s, again in %s, at version %s, plan %s %v %v",
		r.Status, r.Since.Format(time.TimeOnly), r.RequeueAfter, r.Pod.ResourceVersion, r.Plan.Verdict, r.Plan.Restarts, r.Plan.Changes)
}

func (w *world) logf(format string, args ...any) {
	w.collect()
	w.trace = append(w.trace, line{format, args})
}

// collect takes note of the writes that the server has had since the last call.
func (w *world) collect() {
	for _, request := range w.cluster.TakeRequests() {
		if request.IsWrite() {
			w.caughtUp, w.present = false, nil
		}
		if request.Kubelet {
			continue
		}
		w.requests++
		w.node.unseen = w.node.unseen || request.IsWrite()
		switch {
		case request.Verb == "patch":
			w.trace = append(w.trace, line{"    %d patch %s/%s, dry run %t: %s", []any{
				request.Code, request.Name, request.Subresource, request.DryRun, request.Body,
			}})
		case request.IsWrite():
			w.trace = append(w.trace, line{"    %d %s %s", []any{request.Code, request.Verb, request.Name}})
		}
	}
}

func (w *world) failf(format string, args ...any) {
	if w.err == nil {
		w.err, w.check = fmt.Errorf(format, args...), format
		w.logf("FAILED HERE")
	}
}

func (w *world) must(err error) {
	if err != nil {
		w.failf("unexpected error: %w", err)
	}
}
