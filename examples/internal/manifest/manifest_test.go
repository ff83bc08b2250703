package manifest_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podupdate/podupdate/examples/internal/manifest"
)

const (
	spec       = `{"containers":[{"name":"app","image":"hub/app:1"}],"futureField":9007199254740993}`
	template   = `{"metadata":{"labels":{"a":"é😀"}},"spec":` + spec + `}`
	deployment = "kind: Deployment\nmetadata:\n  name: web # a comment\n  namespace: shop\nspec:\n  template: " + template + "\n"
	service    = "kind: Service\nmetadata: {name: web}\nspec: {ports: [{port: 80}]}\n"
	inJSON     = `{"kind":"Deployment","spec":{"template":` + template + `}}`
)

func inUTF16(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"))) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestTemplateIsFoundInEveryShapeAndEncoding(t *testing.T) {
	const lastLine = "spec: {template: " + template + "}"
	for _, tc := range []struct{ name, kind, file string }{
		{"workload", "Deployment", deployment},
		{"bare template", "", template},
		{"workload with no kind", "", "spec: {template: " + template + "}"},
		{"saved pod", "Pod", `{"kind":"Pod","metadata":{"name":"p","uid":"u","labels":{"a":"é😀"}},"spec":` + spec + `,"status":{}}`},
		{"PodTemplate", "PodTemplate", "kind: PodTemplate\ntemplate: " + template},
		{"CronJob", "CronJob", "kind: CronJob\nspec: {jobTemplate: {spec: {template: " + template + "}}}"},
		{"another group's CronJob", "CronJob", "apiVersion: a.example/v1\nkind: CronJob\nspec: {jobTemplate: {spec: {template: " + template + "}}}"},
		{"custom resource", "CloneSet", strings.Replace(deployment, "Deployment", "CloneSet", 1)},
		{"List", "Deployment", "kind: List\nitems:\n- {kind: Service}\n- " + inJSON},
		{"typed list", "Pod", `{"kind":"PodList","items":[` + template + `]}`},
		{"other documents", "Deployment", "# top\n---\n" + service + "--- # next\n" + deployment + "---\n# nothing\n---\n"},
		{"a template that is not a pod's", "Deployment", "kind: SealedSecret\nspec: {template: {type: Opaque}}\n---\n" + deployment},
		{"BOM and CRLF", "Deployment", "\ufeff---\r\n" + strings.ReplaceAll(service+"---\n"+deployment, "\n", "\r\n")},
		{"CR alone in one document", "Deployment", strings.ReplaceAll(deployment, "\n", "\r")},
		{"a comment in Latin-1", "Deployment", "# caf\xe9\n" + deployment},
		{"UTF-16LE", "Deployment", inUTF16(binary.LittleEndian, deployment)},
		{"UTF-16BE JSON", "Deployment", inUTF16(binary.BigEndian, inJSON)},
		{"JSON that is not YAML", "Deployment", "\t" + strings.NewReplacer("/", `\/`, "😀", `\ud83d\ude00`).Replace(inJSON)},
		{"JSON stream", "Deployment", `{"kind":"Service"}` + "\n" + inJSON},
		{"JSON with what looks like an alias", "Deployment", `{"kind":"ConfigMap","data":{"run":"a &b *c"}}` + "\n" + inJSON},
		{"flow YAML", "Job", "---\n{kind: Job, spec: {template: " + template + "}}"},
		{"a repeated key, of which the last counts", "Deployment", "kind: Pod\nspec: {replicas: 1}\n" + deployment},
		{"a repeated key in JSON", "Deployment", `{"spec":{"template":{"metadata":{"labels":{"b":"c"}}}},` + inJSON[1:]},
		{"another group's Job", "Deployment", "apiVersion: batch.volcano.sh/v1alpha1\nkind: Job\nspec: {tasks: []}\n---\n" + deployment},
		{"merge with an override", "Deployment", "base: &base {kind: Service}\n<<: *base\n" + deployment},
		{"last line of 4096 bytes", "Job", "kind: Job\n" + lastLine + strings.Repeat(" ", 4096-len(lastLine))},
		{"exactly 8 MiB", "Deployment", inJSON + strings.Repeat(" ", 8<<20-len(inJSON))},
	} {
		t.Run(tc.name, func(t *testing.T) {
			all, err := manifest.Read(strings.NewReader(tc.file))
			require.NoError(t, err)
			require.Len(t, all, 1)
			got := all[0]
			assert.Equal(t, tc.kind, got.Kind)
			assert.JSONEq(t, template, string(got.Template))
			assert.Contains(t, string(got.Template), "9007199254740993", "a number keeps every digit")
			assert.Nil(t, got.StatefulSet)
		})
	}
}

func TestStatefulSetComesWithItsClaimTemplates(t *testing.T) {
	file := strings.Replace(deployment, "Deployment", "StatefulSet", 1) + "  volumeClaimTemplates: [{metadata: {name: data}}]"
	got, err := manifest.Read(strings.NewReader(file))
	require.NoError(t, err)
	assert.Equal(t, "shop/web", got[0].Namespace+"/"+got[0].Name)
	assert.Equal(t, "data", got[0].StatefulSet.Spec.VolumeClaimTemplates[0].Name)
}

func TestBadFileIsRefusedWithItsCause(t *testing.T) {
	laughs := "a0: &a0 lol\n"
	for i := range 40 {
		laughs += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i+1, i)
	}
	container := func(fields string) string {
		return "kind: Job\nmetadata: {name: j}\nspec: {template: {spec: {containers: [{" + fields + "}]}}}"
	}
	for _, tc := range []struct{ name, file, want string }{
		{"empty", "", "it is empty"},
		{"only comments", "# nothing\n---\n", "it is empty"},
		{"empty List", "kind: List\nitems: []", "it is empty"},
		{"no workload", service, "no workload, only Service web"},
		{"keys in the wrong case", "Spec: {Containers: [{}]}", "no workload, only an object with no kind"},
		{"too large", strings.Repeat(" ", 8<<20+1), "larger than 8 MiB"},
		{"too many items", `{"kind":"Pod","spec":{"containers":[{}` + strings.Repeat(",{}", 20_000) + `]}}`, "too many list items"},
		{"too many items in all", strings.Repeat(`{"kind":"StatefulSet","spec":{"template":`+template+`,"volumeClaimTemplates":[{}`+strings.Repeat(",{}", 200_000)+`]}}`, 2), "the limit is 200000"},
		{"many other objects", strings.Repeat(service+"---\n", 6), "only Service web, Service web, Service web, Service web, 2 more"},
		{"CR alone between documents", strings.ReplaceAll(deployment+"---\n"+deployment, "\n", "\r"), "lines end in CR alone"},
		{"binary", "\x1f\x8b\x08\x00", "not text"},
		{"UTF-16 with no mark", inUTF16(binary.LittleEndian, service)[2:], "UTF-16 with a byte order mark"},
		{"UTF-16 cut short", inUTF16(binary.LittleEndian, service)[:9], "expected a mapping"},
		{"YAML syntax in a later document", service + "---\na: b\n  c: d", "document 2, after Service web: error converting YAML to JSON: yaml: line 2"},
		{"JSON syntax", "{\n\"a\": 1\n\"b\": 2}", "invalid JSON: line 3"},
		{"JSON syntax with CRLF", "{" + strings.Repeat("\r\n", 9) + `"a" 1}`, "invalid JSON: line 10"},
		{"JSON syntax in a later document", inJSON + "\n" + `{"kind":"Job" "spec":{}}`, "after object key:value pair"},
		{"JSON cut short", inJSON[:40], "unexpected EOF"},
		{"nested aliases", laughs, "excessive aliasing"},
		{"aliases of a long string", "a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 20) + "]", "with its aliases expanded"},
		{"alias cycle", "a: &a [*a]", "contains itself"},
		{"deep YAML", "a: " + strings.Repeat("[", 100_000), "exceeded max depth"},
		{"deep JSON", strings.Repeat(`{"a":`, 100_000), "exceeded max depth"},
		{"a Markdown fence", "```yaml\n" + deployment + "```\n", "Markdown"},
		{"a no-break space", "kind:\u00a0Pod\nspec: {}\n", "no-break space"},
		{"a comment ahead of JSON", "// web\n{\n\"kind\": \"Pod\"}", "// comment"},
		{"a tab", "kind: Pod\nspec:\n\tcontainers: []\n", "indented with a tab"},
		{"unrendered chart", "kind: {{ .Values.kind }}", "was not rendered"},
		{"not a number in JSON", "a: .nan", "document 1"},
		{"prose", "hello", "document 1: expected a mapping, found string"},
		{"items not a list", "kind: List\nitems: 3", "items: expected a list, found number"},
		{"item not a mapping", "kind: List\nitems: [3]", "items: expected a mapping, found number"},
		{"no template", "kind: Deployment", "Deployment: there is no pod template at spec.template"},
		{"no containers", "kind: Pod\nspec: {}", "Pod: spec.containers is missing or empty"},
		{"containers not a list", "spec: {containers: {name: app}}", "spec.containers: expected a list"},
		{"unquoted value", container("env: [{name: A, value: yes}]"), "Job j: spec.template.spec.containers.env.value: expected a string (put it in quotes), found bool"},
		{"quoted number", container(`ports: [{containerPort: "80"}]`), "containerPort: expected a number"},
		{"quoted boolean", container(`tty: "true"`), "tty: expected true or false"},
		{"bad quantity", container("resources: {limits: {memory: 1GB}}"), `spec.template.spec.containers[0].resources.limits.memory: expected a quantity such as 250m or 1Gi, found "1GB"`},
		{"huge exponent", container(`resources: {requests: {cpu: "1e-999999999"}}`), "requests.cpu: expected a quantity"},
		{"endless digits", container(`resources: {requests: {cpu: "` + strings.Repeat("7", 1<<20) + `"}}`), "requests.cpu: expected a quantity"},
		{"huge exponent in a claim", "kind: StatefulSet\nspec: {volumeClaimTemplates: [{status: {capacity: {storage: '1e-999999999'}}}], template: " + template + "}", "capacity.storage: expected a quantity"},
		{"no workers", "kind: LeaderWorkerSet", "no pod template at spec.leaderWorkerTemplate.workerTemplate"},
		{"bad claim templates", "kind: StatefulSet\nspec: {volumeClaimTemplates: {}, template: " + template + "}", "spec.volumeClaimTemplates: expected a list"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			_, err := manifest.Read(strings.NewReader(tc.file))
			assert.ErrorContains(t, err, tc.want)
		})
	}
}

// Only the decoder of a newer k8s.io/apimachinery goes on as YAML after a brace.
func TestYAMLThatStartsWithABraceIsReadOrExplained(t *testing.T) {
	job := "{kind: Job, spec: {template: " + template + "}}"
	for _, file := range []string{job, `{"kind":"Secret"}` + "\n---\n" + job} {
		if all, err := manifest.Read(strings.NewReader(file)); err != nil {
			assert.ErrorContains(t, err, "put --- on a line before it")
		} else {
			assert.JSONEq(t, template, string(all[0].Template))
		}
	}
}

func TestOnlyAFieldOfNoSupportedVersionIsUnknown(t *testing.T) {
	const spec = `{spec: {securityContext: {appArmorProfile: {type: Unconfined}}, resources: {limits: {cpu: 1}}, image: misplaced,
  initContainers: [{name: i, image: i, startupProbe: {grpc: {port: 1, mode: TLS}}}],
  containers: [{name: a, image: a, securityContext: {appArmorProfile: {type: Unconfined}, apparmorProfile: {}}}]}}`
	for _, kind := range []string{"StatefulSet", "DaemonSet"} {
		all, err := manifest.Read(strings.NewReader("kind: " + kind + "\nspec: {template: " + spec + "}"))
		require.NoError(t, err)
		assert.Equal(t, []string{"spec.template.spec.containers[0].securityContext.apparmorProfile", "spec.template.spec.image"}, all[0].Unknown)
	}
}

func TestAClaimTemplatesStatusMayHaveNewerFields(t *testing.T) {
	all, err := manifest.Read(strings.NewReader("kind: StatefulSet\nspec: {template: " + template + ", volumeClaimTemplates: [{sepc: {}, status: {healthStatus: {}}}]}"))
	require.NoError(t, err)
	assert.Equal(t, []string{"spec.template.spec.futureField", "spec.volumeClaimTemplates[0].sepc"}, all[0].Unknown)
}

func TestEveryTemplateOfABundleIsFound(t *testing.T) {
	const set = "---\nkind: LeaderWorkerSet\nmetadata: {name: %s}\nspec: {leaderWorkerTemplate: {workerTemplate: " + template + ", %s}}\n"
	all, err := manifest.Read(strings.NewReader(deployment + "---\n" + service +
		fmt.Sprintf(set, "led", "leaderTemplate: {spec: {containers: [{name: boss, image: boss}]}}") + fmt.Sprintf(set, "alike", "size: 2")))
	require.NoError(t, err)
	var got []string
	for _, w := range all {
		got = append(got, w.String()+" runs "+w.Pod.Spec.Containers[0].Name)
	}
	assert.Equal(t, []string{
		"Deployment shop/web runs app", "LeaderWorkerSet led leader runs boss", "LeaderWorkerSet led worker runs app",
		"LeaderWorkerSet alike leader runs app", "LeaderWorkerSet alike worker runs app",
	}, got)
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{deployment, inJSON, service + "---\n" + template, "kind: List\nitems: [&a " + inJSON + ", *a]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, file string) {
		if got, err := manifest.Read(strings.NewReader(file)); err == nil {
			assert.True(t, json.Valid(got[0].Template))
		}
	})
}
