package apiserver

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/podupdate/podupdate/fake/internal/kube"
)

// discover answers the paths that name no resource.
func (s *Server) discover(path string) (response, error) {
	switch path = strings.Trim(path, "/"); path {
	case "version":
		return jsonResponse(http.StatusOK, s.version())
	case "api":
		return jsonResponse(http.StatusOK, metav1.APIVersions{TypeMeta: v1Type("APIVersions"), Versions: []string{"v1"}})
	case "apis":
		return jsonResponse(http.StatusOK, s.groups())
	}
	for _, gv := range s.kinds.groupVersions() {
		if (gv.Group == "" && path == "api/"+gv.Version) || path == "apis/"+gv.String() {
			return jsonResponse(http.StatusOK, s.resources(gv))
		}
	}
	return response{}, errNoSuchPath()
}

func (s *Server) version() kube.VersionInfo {
	binary := s.release.Binary()
	info := kube.VersionInfo{Major: "1", Minor: fmt.Sprint(binary.Minor), GitVersion: binary.String()}
	if binary.ReportsEmulation() {
		info.EmulationMajor, info.EmulationMinor = "1", fmt.Sprint(s.release.Minor)
	}
	return info
}

func v1Type(kind string) metav1.TypeMeta { return metav1.TypeMeta{APIVersion: "v1", Kind: kind} }

func (s *Server) groups() metav1.APIGroupList {
	list := metav1.APIGroupList{TypeMeta: v1Type("APIGroupList")}
	for _, gv := range s.kinds.groupVersions() {
		if gv.Group == "" {
			continue
		}
		entry := metav1.GroupVersionForDiscovery{GroupVersion: gv.String(), Version: gv.Version}
		i := slices.IndexFunc(list.Groups, func(g metav1.APIGroup) bool { return g.Name == gv.Group })
		if i < 0 {
			i = len(list.Groups)
			list.Groups = append(list.Groups, metav1.APIGroup{Name: gv.Group, PreferredVersion: entry})
		}
		list.Groups[i].Versions = append(list.Groups[i].Versions, entry)
	}
	return list
}

func (s *Server) resources(gv schema.GroupVersion) metav1.APIResourceList {
	list := metav1.APIResourceList{TypeMeta: v1Type("APIResourceList"), GroupVersion: gv.String()}
	for _, k := range s.kinds {
		if k.GroupVersion() != gv {
			continue
		}
		list.APIResources = append(list.APIResources, metav1.APIResource{
			Name: k.Plural, SingularName: strings.ToLower(k.Kind), Kind: k.Kind, Namespaced: !k.ClusterScoped, Verbs: verbsOf(""),
		})
		for _, sub := range k.subresources(s.release) {
			entry := metav1.APIResource{Name: k.Plural + "/" + sub, Kind: k.Kind, Namespaced: !k.ClusterScoped, Verbs: verbsOf(sub)}
			if sub == subBinding {
				entry.Kind = "Binding"
			}
			if sub == subEviction {
				entry.Group, entry.Version, entry.Kind = "policy", "v1", "Eviction"
			}
			list.APIResources = append(list.APIResources, entry)
		}
	}
	return list
}

func verbsOf(subresource string) []string {
	switch subresource {
	case "":
		return []string{verbCreate, verbDelete, verbDeleteCollection, verbGet, verbList, verbPatch, verbUpdate, verbWatch}
	case subBinding, subEviction:
		return []string{verbCreate}
	}
	return []string{verbGet, verbPatch, verbUpdate}
}
