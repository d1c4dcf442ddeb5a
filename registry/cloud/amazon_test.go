package cloud

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/ecr"
)

// amazonAt has a fixed identity, so that no credential chain runs.
func amazonAt(service inProcess, sources ...any) *amazon {
	return &amazon{load: func(_ context.Context, region string) (aws.Config, error) {
		return aws.Config{
			Region: region, ConfigSources: sources, HTTPClient: &http.Client{Transport: service},
			Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
				return aws.Credentials{AccessKeyID: "key", SecretAccessKey: "secret", SessionToken: "session"}, nil
			}),
		}, nil
	}}
}

func TestAmazonSendsWhatTheSDKWould(t *testing.T) {
	scope := regexp.MustCompile(`/[a-z0-9-]+/[a-z]+/aws4_request`)
	var sent string
	service := inProcess(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		sent = fmt.Sprintln(r.Method, r.URL.Host, r.URL.RequestURI(), r.Header["X-Amz-Target"], r.Header["Content-Type"], r.Header["X-Amz-Security-Token"],
			scope.FindString(r.Header.Get("Authorization")), string(body))
		fmt.Fprint(w, `{"authorizationData":[{"authorizationToken":"QVdTOnB3"}]}`)
	})
	profile := config.SharedConfig{Services: config.Services{ServiceValues: map[string]map[string]string{"ecr": {"endpoint_url": "https://profile.invalid/ecr"}}}}
	for name, c := range map[string]struct {
		variable string
		env      config.EnvConfig
		profile  config.SharedConfig
	}{
		"plain":      {},
		"FIPS":       {env: config.EnvConfig{UseFIPSEndpoint: aws.FIPSEndpointStateEnabled}},
		"dual stack": {profile: config.SharedConfig{UseDualStackEndpoint: aws.DualStackEndpointStateEnabled}},
		"both":       {env: config.EnvConfig{UseFIPSEndpoint: aws.FIPSEndpointStateEnabled, UseDualStackEndpoint: aws.DualStackEndpointStateEnabled}},
		"FIPS off":   {env: config.EnvConfig{UseFIPSEndpoint: aws.FIPSEndpointStateDisabled}, profile: config.SharedConfig{UseFIPSEndpoint: aws.FIPSEndpointStateEnabled}},
		"profile":    {profile: profile},
		"variable":   {variable: "https://variable.invalid", profile: profile},
		"ignored":    {variable: "https://variable.invalid", env: config.EnvConfig{IgnoreConfiguredEndpoints: new(true)}},
	} {
		t.Setenv("AWS_ENDPOINT_URL_ECR", c.variable)
		a := amazonAt(service, c.env, c.profile)
		for _, region := range []string{"eu-west-1", "us-gov-west-1", "cn-north-1"} {
			if region == "cn-north-1" && c.env.UseFIPSEndpoint == aws.FIPSEndpointStateEnabled {
				continue // China has no FIPS endpoints
			}
			settings, _ := a.load(t.Context(), region)
			if _, err := ecr.NewFromConfig(settings).GetAuthorizationToken(t.Context(), &ecr.GetAuthorizationTokenInput{}); err != nil {
				t.Fatalf("%s in %s: %v", name, region, err)
			}
			want := sent
			login, err := a.Login(t.Context(), "111122223333.dkr.ecr."+region+".amazonaws.com")
			if err != nil || login.Password != "pw" || sent != want {
				t.Errorf("%s in %s: got %+v, %v after\n%swant\n%s", name, region, login, err, sent, want)
			}
		}
	}
}

func TestAmazonSaysWhyItRefuses(t *testing.T) {
	a := amazonAt(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprint(w, `{"__type":"AccessDeniedException","Message":"not authorized"}`)
	})
	_, err := a.Login(t.Context(), "111122223333.dkr.ecr.eu-west-1.amazonaws.com")
	if err == nil || !strings.HasSuffix(err.Error(), "AccessDeniedException not authorized") {
		t.Errorf("got %v", err)
	}
}
