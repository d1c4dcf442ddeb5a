package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/skeg-sh/skeg/internal/kube"
)

const (
	// requestTimeout outlasts the minute that Skeg gives a check or a rollback.
	requestTimeout = 90 * time.Second
	connectTimeout = 15 * time.Second
	maxAnswer      = 256 << 20
)

// serverFlags say which Skeg to ask, and how to log in.
type serverFlags struct {
	url, namespace string
	kubeLogin      bool
}

func (f *serverFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.url, "url", "", "Skeg's address (default $SKEG_URL, or a port-forward)")
	cmd.Flags().StringVar(&f.namespace, "skeg-namespace", "", "where Skeg runs (default $SKEG_NAMESPACE, or skeg, keel or kube-system)")
	cmd.Flags().BoolVar(&f.kubeLogin, "kube-login", false, "log in to Skeg with the kubeconfig's token")
}

func variable(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// resolved fills in the variables, which give way to either flag.
func (f serverFlags) resolved() serverFlags {
	if f.url == "" && f.namespace == "" {
		f.url, f.namespace = variable("SKEG_URL"), variable("SKEG_NAMESPACE")
	}
	return f
}

// client talks to a running Skeg.
type client struct {
	base *url.URL
	name string // for messages
	http *http.Client
}

// connect reaches Skeg by its URL, or else through a port-forward that lasts as long as the context.
func (s *session) connect(ctx context.Context) (*client, error) {
	flags := s.server.resolved()
	address := strings.TrimSpace(flags.url)
	var cluster *kube.Cluster
	var err error
	if address == "" || flags.kubeLogin {
		if cluster, err = s.cluster(); err != nil {
			return nil, fmt.Errorf("%w; Skeg's address can be given with --url", err)
		}
	}
	c := &client{}
	if address == "" {
		search, cancel := context.WithTimeout(ctx, connectTimeout)
		defer cancel()
		pod, err := findSkeg(search, cluster, flags.namespace)
		if err != nil {
			return nil, err
		}
		c.name = "pod " + pod.Namespace + "/" + pod.Name
		if address, err = forward(ctx, cluster, pod); err != nil {
			return nil, fmt.Errorf("forwarding a port to %s: %w", c.name, err)
		}
	}
	if c.base, err = url.Parse(address); err != nil || c.base.Host == "" || c.base.Scheme != "http" && c.base.Scheme != "https" {
		return nil, exitf(exitUsage, "Skeg's address must be a URL such as https://skeg.example.com or http://localhost:9300")
	}
	c.name = cmp.Or(c.name, c.base.Redacted())

	login := &rest.Config{BearerToken: variable("SKEG_TOKEN")}
	if flags.kubeLogin {
		from := cluster.Config
		login = &rest.Config{
			Host: from.Host, BearerToken: from.BearerToken, BearerTokenFile: from.BearerTokenFile,
			ExecProvider: from.ExecProvider, AuthProvider: from.AuthProvider, AuthConfigPersister: from.AuthConfigPersister,
		}
		if login.BearerToken == "" && login.BearerTokenFile == "" && login.ExecProvider == nil && login.AuthProvider == nil {
			return nil, exitf(exitDenied, "the kubeconfig has no token, and a client certificate cannot log in to Skeg; set SKEG_TOKEN, as from kubectl create token")
		}
	} else if login.BearerToken == "" {
		login.Username, login.Password = variable("SKEG_USER"), variable("SKEG_PASSWORD")
	}
	transport, err := rest.HTTPWrappersForConfig(login, http.DefaultTransport)
	if err != nil {
		return nil, err
	}
	// The login goes with every request, so it must not follow a redirect.
	c.http = &http.Client{Transport: transport, Timeout: requestTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return c, nil
}

func get[T any](ctx context.Context, c *client, path string, query url.Values) (T, error) {
	return call[T](ctx, c, http.MethodGet, path, query, nil)
}

func post[T, B any](ctx context.Context, c *client, path string, body B) (answer T, err error) {
	text, err := json.Marshal(body)
	if err != nil {
		return answer, err
	}
	return call[T](ctx, c, http.MethodPost, path, nil, text)
}

func call[T any](ctx context.Context, c *client, method, path string, query url.Values, body []byte) (answer T, err error) {
	address := *c.base
	address.Path, address.RawQuery = strings.TrimSuffix(address.Path, "/")+path, query.Encode()
	request, err := http.NewRequestWithContext(ctx, method, address.String(), bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(request)
	if err != nil {
		return answer, fmt.Errorf("asking Skeg at %s: %w", c.name, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return answer, c.refusal(response)
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxAnswer)).Decode(&answer); err != nil {
		return answer, fmt.Errorf("%s does not answer as Skeg does: %w", c.name, err)
	}
	return answer, nil
}

func (c *client) refusal(response *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, 2048)) // the status alone will do
	text, status := strings.TrimSpace(string(body)), response.StatusCode
	switch {
	case status == http.StatusUnauthorized:
		return exitf(exitDenied, "%s refused the login: %s\nset SKEG_TOKEN, or SKEG_USER and SKEG_PASSWORD, or pass --kube-login", c.name, text)
	case response.Header.Get("Location") != "":
		return fmt.Errorf("%s redirects to %s; give the address of Skeg's API", c.name, response.Header.Get("Location"))
	case !strings.HasPrefix(response.Header.Get("Content-Type"), "text/plain"), text == "404 page not found":
		return fmt.Errorf("%s answered %s, and not as Skeg's API does; check the address, and that a login is configured", c.name, response.Status)
	default:
		return exitf(exitFor(status), "%s", text)
	}
}

// targetPath is the API's path for a target as it was typed. Skeg suggests the nearest if there is none.
func targetPath(typed string) (string, error) {
	name := strings.ToLower(strings.TrimSpace(typed))
	for part := range strings.SplitSeq(name, "/") {
		if strings.Trim(part, ".") == "" {
			return "", exitf(exitUsage, "%q is not a target: write kind/namespace/name, such as deployment/shop/cart", typed)
		}
	}
	return "/v1/targets/" + name, nil
}

// query leaves out empty values.
func query(pairs map[string]string) url.Values {
	values := url.Values{}
	for name, value := range pairs {
		if value != "" {
			values.Set(name, value)
		}
	}
	return values
}
