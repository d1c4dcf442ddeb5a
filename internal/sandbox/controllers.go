package sandbox

import (
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
)

// controllers is the real kube-controller-manager. It cannot be kept to some
// namespaces, so it reads through a proxy that hides the others: a test that
// has not asked for rollouts gets none, whatever runs beside it.
type controllers struct {
	shown sync.Map // namespaces

	mu      sync.Mutex // guards the fields below
	proxy   *httptest.Server
	process *Process
}

// startControllers lets the workload controllers act in a namespace. They learn
// of objects that are already there only by starting again.
func (c *Cluster) startControllers(namespace string, hasObjects bool) error {
	m := &c.controllers
	m.mu.Lock()
	defer m.mu.Unlock()
	m.shown.Store(namespace, true)
	if m.process != nil && !hasObjects {
		return nil
	}
	m.process.Kill()
	if m.proxy == nil {
		if err := m.serveProxy(c.Config); err != nil {
			return err
		}
	}
	config := rest.CopyConfig(c.Config)
	config.Host = m.proxy.URL
	var err error
	if config.CAData, err = cert.EncodeCertificates(m.proxy.Certificate()); err != nil {
		return err
	}
	kubeconfig, err := c.writeKubeconfig("controllers", config)
	if err != nil {
		return err
	}
	m.process, err = c.spawn(ControllerManager, "--kubeconfig", kubeconfig, "--leader-elect=false", "--secure-port=0",
		"--controllers=deployment,replicaset,statefulset,daemonset", "--kube-api-content-type=application/json",
		"--kube-api-qps=500", "--kube-api-burst=500")
	return err
}

func (m *controllers) stop() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.process.Kill()
	if m.proxy != nil {
		m.proxy.Close()
	}
}

// serveProxy adds no credentials: callers bring their own.
func (m *controllers) serveProxy(config *rest.Config) error {
	upstream, err := url.Parse(config.Host)
	if err != nil {
		return err
	}
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(config))
	if err != nil {
		return err
	}
	m.proxy = httptest.NewTLSServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(upstream)
			r.Out.Header.Del("Accept-Encoding")
		},
		Transport: transport, ModifyResponse: m.filter, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
	})
	return nil
}

// filter rewrites the lists and watches that span namespaces.
func (m *controllers) filter(resp *http.Response) error {
	req := resp.Request
	if req.Method != http.MethodGet || resp.StatusCode != http.StatusOK || strings.Contains(req.URL.Path, "/namespaces/") ||
		!req.URL.Query().Has("resourceVersion") && !req.URL.Query().Has("limit") && !req.URL.Query().Has("watch") {
		return nil
	}
	rewrite := m.filterList
	if watching, _ := strconv.ParseBool(req.URL.Query().Get("watch")); watching {
		rewrite = m.filterWatch
	}
	source := resp.Body
	reader, writer := io.Pipe()
	go func() {
		defer source.Close()
		writer.CloseWithError(rewrite(json.NewDecoder(source), json.NewEncoder(writer)))
	}()
	resp.Body, resp.ContentLength = reader, -1
	resp.Header.Del("Content-Length")
	return nil
}

func (m *controllers) filterList(in *json.Decoder, out *json.Encoder) error {
	var list struct {
		metav1.TypeMeta
		Metadata metav1.ListMeta   `json:"metadata"`
		Items    []json.RawMessage `json:"items"`
	}
	if err := in.Decode(&list); err != nil {
		return err
	}
	list.Items = slices.DeleteFunc(list.Items, m.hidden)
	return out.Encode(list)
}

func (m *controllers) filterWatch(in *json.Decoder, out *json.Encoder) error {
	for {
		var event metav1.WatchEvent
		if err := in.Decode(&event); err != nil {
			return err
		}
		if m.hidden(event.Object.Raw) {
			continue
		}
		if err := out.Encode(event); err != nil {
			return err
		}
	}
}

func (m *controllers) hidden(raw json.RawMessage) bool {
	var object struct{ Metadata struct{ Namespace string } }
	if json.Unmarshal(raw, &object) != nil || object.Metadata.Namespace == "" {
		return false
	}
	_, shown := m.shown.Load(object.Metadata.Namespace)
	return !shown
}
