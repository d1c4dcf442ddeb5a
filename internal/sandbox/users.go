package sandbox

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// adminsNamespace holds the ServiceAccounts that may do everything.
const adminsNamespace = "sandbox-admins"

const auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted, ResponseComplete]
rules: [{level: Metadata, userGroups: ["system:serviceaccounts"]}, {level: None}]
`

// User is a ServiceAccount with a token. Its requests are recorded.
type User struct {
	Name       string // system:serviceaccount:NAMESPACE:NAME
	Token      string
	Config     *rest.Config
	Kubeconfig string

	auditLog string
}

// Request is one request that reached the API server.
type Request struct {
	Verb   string    // get, list, watch, patch...
	URI    string    `json:"requestURI"`
	At     time.Time `json:"requestReceivedTimestamp"`
	Object struct {
		Resource, Subresource, Namespace, Name string
	} `json:"objectRef"`
}

// ServiceAccount logs in as a ServiceAccount. One that is missing is made, with no rights.
func (c *Cluster) ServiceAccount(ctx context.Context, namespace, name string) (*User, error) {
	accounts := c.Client.CoreV1().ServiceAccounts(namespace)
	_, err := accounts.Create(ctx, &corev1.ServiceAccount{Name: name}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return nil, err
	}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(7 * 24 * 3600))}}
	if request, err = accounts.CreateToken(ctx, name, request, metav1.CreateOptions{}); err != nil {
		return nil, err
	}
	u := &User{
		Name: "system:serviceaccount:" + namespace + ":" + name, Token: request.Status.Token,
		Config: rest.CopyConfig(c.Config), auditLog: c.path("audit.log"),
	}
	u.Config.BearerToken = u.Token
	u.Kubeconfig, err = c.writeKubeconfig(c.uniqueName(name+"-"), u.Config)
	return u, err
}

// Requests lists what the user has asked of the API server, oldest first.
func (u *User) Requests() ([]Request, error) {
	log, err := os.ReadFile(u.auditLog)
	if err != nil {
		return nil, err
	}
	var requests []Request
	mine := []byte(`"username":"` + u.Name + `"`)
	for line := range bytes.Lines(log) {
		if !bytes.Contains(line, mine) || !bytes.HasSuffix(line, []byte("\n")) {
			continue
		}
		var request Request
		if err := json.Unmarshal(line, &request); err != nil {
			return nil, err
		}
		requests = append(requests, request)
	}
	return requests, nil
}

func (c *Cluster) prepareUsers(ctx context.Context) error {
	_, err := c.Client.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		Name:     adminsNamespace,
		Subjects: []rbacv1.Subject{{Kind: rbacv1.GroupKind, Name: "system:serviceaccounts:" + adminsNamespace}},
		RoleRef:  rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	return c.CreateNamespace(ctx, adminsNamespace)
}

func (c *Cluster) writeKubeconfig(name string, config *rest.Config) (string, error) {
	path := c.path(name + ".kubeconfig")
	return path, clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: "sandbox",
		Contexts:       map[string]*clientcmdapi.Context{"sandbox": {Cluster: "sandbox", AuthInfo: name}},
		Clusters:       map[string]*clientcmdapi.Cluster{"sandbox": {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: config.BearerToken}},
	}, path)
}
