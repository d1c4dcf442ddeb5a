package registry

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"
)

// Config is what the administrator says about registries.
type Config struct {
	// Insecure, if "true", skips TLS checks and falls back to plain HTTP for every registry.
	Insecure string `env:"INSECURE_REGISTRY"`
	// DockerConfig is the text of a Docker config.json, whose logins serve every workload.
	DockerConfig    string   `env:"DOCKER_REGISTRY_CFG"`
	HTTPHosts       []string `env:"REGISTRY_HTTP_HOSTS"`
	SkipVerifyHosts []string `env:"REGISTRY_SKIP_VERIFY_HOSTS"`
	// CAFiles holds host=path pairs. The PEM file is trusted for that registry alone.
	CAFiles []string `env:"REGISTRY_CA_FILES"`
	// Timeout bounds one request. Zero means 30 s.
	Timeout time.Duration `env:"REGISTRY_TIMEOUT"`
}

// route is how a registry is reached, and with it the token server and storage that it names.
type route struct {
	transport *http.Transport
	plainHTTP bool
}

// routes gives the route of each host that has its own, and under "" that of all others.
func (c Config) routes() (map[string]*route, error) {
	insecure := strings.EqualFold(c.Insecure, "true")
	routes := map[string]*route{"": newRoute(insecure)}
	for _, setting := range []struct {
		name    string
		entries []string
		apply   func(r *route, file string) error
	}{
		{"REGISTRY_HTTP_HOSTS", c.HTTPHosts, func(r *route, _ string) error { r.plainHTTP = true; return nil }},
		{"REGISTRY_SKIP_VERIFY_HOSTS", c.SkipVerifyHosts, func(r *route, _ string) error {
			r.transport.TLSClientConfig.InsecureSkipVerify = true
			return nil
		}},
		{"REGISTRY_CA_FILES", c.CAFiles, (*route).trust},
	} {
		for _, entry := range setting.entries {
			if strings.TrimSpace(entry) == "" {
				continue
			}
			address, file, _ := strings.Cut(entry, "=")
			host, path := splitAddress(address)
			if !hostPattern.MatchString(host) || path != "" {
				return nil, fmt.Errorf("%s: %q is not a host such as registry.example.com:5000", setting.name, address)
			}
			if routes[host] == nil {
				routes[host] = newRoute(insecure)
			}
			if err := setting.apply(routes[host], strings.TrimSpace(file)); err != nil {
				return nil, fmt.Errorf("%s: %s: %w", setting.name, host, err)
			}
		}
	}
	return routes, nil
}

func newRoute(insecure bool) *route {
	return &route{plainHTTP: insecure, transport: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		TLSClientConfig:     &tls.Config{InsecureSkipVerify: insecure},
		TLSHandshakeTimeout: 10 * time.Second,
		ForceAttemptHTTP2:   true,
		MaxIdleConnsPerHost: 2 * inFlight,
		IdleConnTimeout:     90 * time.Second,
		// Without pings, one dead connection would swallow every later request to its host.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
	}}
}

func (r *route) trust(file string) error {
	if file == "" {
		return fmt.Errorf("no file is named; write host=/path/to/ca.pem")
	}
	pem, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	config := r.transport.TLSClientConfig
	if config.RootCAs == nil {
		if config.RootCAs, err = x509.SystemCertPool(); err != nil {
			return err
		}
	}
	if !config.RootCAs.AppendCertsFromPEM(pem) {
		return fmt.Errorf("%s holds no PEM certificate", file)
	}
	return nil
}
