// Package git writes updates to the repository that Argo CD or Flux deploys from,
// as commits or pull requests. It does nothing until a target asks for it, and
// keeps nothing that a restart would lose.
package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/semaphore"
	"k8s.io/client-go/dynamic"

	"github.com/skeg-sh/skeg/internal/settings"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/provider"
	"github.com/skeg-sh/skeg/provider/git/forge"
	"github.com/skeg-sh/skeg/provider/git/internal/memo"
	"github.com/skeg-sh/skeg/provider/git/owner"
)

// Config is read from the environment.
type Config struct {
	CredentialsFile string `env:"GIT_CREDENTIALS_FILE"`
	ArgoNamespace   string `env:"ARGOCD_NAMESPACE"`
}

// Options are what a Writer needs from the rest of Skeg. Any may be nil.
type Options struct {
	Cluster dynamic.Interface
	// Images returns the values paths of a release's images.
	Images func(target.ID) []settings.Image
	// Status returns the engine's word on a target, for the pauses and holds that no setting shows.
	Status func(target.ID) target.Status
	// Busy is called for each check and write, so that less urgent work can wait until it is done.
	Busy    func() (done func())
	Log     *slog.Logger
	Metrics prometheus.Registerer
}

// apiWidth bounds the calls to hosts' APIs, which punish concurrency.
const apiWidth = 2

// Writer is a provider.Writer and a provider.Proposer.
type Writer struct {
	keyring    keyring
	owners     owner.Finder
	transports transports
	images     func(target.ID) []settings.Image
	status     func(target.ID) target.Status
	busy       func() (done func())
	fleet      fleet
	censuses   memo.Memo[censusKey, *census]
	findings   memo.Memo[censusKey, *sync.Map] // occupant to finding
	besides    memo.Memo[besideKey, readers]
	log        *slog.Logger
	operations *prometheus.CounterVec
	api        *semaphore.Weighted

	mu           sync.Mutex // guards repositories
	repositories map[string]*repository
}

// New makes a Writer. It reads nothing.
func New(config Config, options Options) *Writer {
	if options.Status == nil {
		options.Status = func(target.ID) target.Status { return target.Status{} }
	}
	if options.Busy == nil {
		options.Busy = func() func() { return func() {} }
	}
	return &Writer{
		keyring: keyring{file: config.CredentialsFile},
		owners:  owner.Finder{Client: options.Cluster, ArgoNamespace: cmp.Or(config.ArgoNamespace, "argocd")},
		images:  options.Images, status: options.Status, busy: options.Busy, log: cmp.Or(options.Log, slog.New(slog.DiscardHandler)),
		api: semaphore.NewWeighted(apiWidth), repositories: map[string]*repository{},
		operations: promauto.With(options.Metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "skeg_git_operations_total", Help: "Fetches from and pushes to Git repositories.",
		}, []string{"operation", "result"}),
	}
}

func (w *Writer) repository(at address) *repository {
	key := at.scheme + "://" + at.String()
	w.mu.Lock()
	defer w.mu.Unlock()
	q := w.repositories[key]
	if q == nil {
		q = &repository{writer: w, latest: map[string]held{}}
		q.expiry = time.AfterFunc(idle, func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			delete(w.repositories, key)
		})
		w.repositories[key] = q
	}
	q.expiry.Reset(idle)
	return q
}

func (w *Writer) count(operation string, err error) {
	result := "ok"
	if err != nil {
		result = "error"
	}
	w.operations.WithLabelValues(operation, result).Inc()
}

// Check finds the repository, the credential and the place to edit, and writes nothing.
func (w *Writer) Check(ctx context.Context, change provider.Change) error {
	defer w.busy()()
	routes, err := w.routes(ctx, change)
	if err == nil {
		_, err = w.choose(ctx, routes)
	}
	return err
}

// choose returns the route of the one source that sets the image, with the first credential that allows the edit.
func (w *Writer) choose(ctx context.Context, sources [][]*route) (*route, error) {
	var chosen *route
	var place string
	var refusal error
	for _, routes := range sources {
		for _, r := range routes {
			steps, err := w.repository(r.at).check(ctx, r)
			if err == nil && r.proposes() {
				_, err = r.forge()
			}
			if errors.As(err, &elsewhereError{}) {
				refusal = cmp.Or(refusal, err)
				continue
			} else if err != nil {
				return nil, err
			}
			here := steps.files() + " in " + r.at.String()
			if place != "" && place != here {
				return nil, provider.Blockedf("the image could be set by %s or by %s; choose with gitRepository and gitPath", place, here)
			}
			chosen, place = r, here
			break
		}
	}
	if place == "" {
		return nil, refusal
	}
	return chosen, nil
}

// Apply commits the change or proposes it. If Git has it already, nothing is pushed.
func (w *Writer) Apply(ctx context.Context, change provider.Change) (provider.Result, error) {
	defer w.busy()()
	routes, err := w.routes(ctx, change)
	if err != nil {
		return provider.Result{}, err
	}
	r := routes[0][0]
	if len(routes) > 1 || len(routes[0]) > 1 {
		r, err = w.choose(ctx, routes)
	} else if r.proposes() {
		_, err = r.forge()
	}
	if err == nil {
		err = w.stillWanted(ctx, r)
	}
	if err != nil {
		return provider.Result{}, err
	}
	done, err := w.repository(r.at).write(ctx, r)
	if err != nil {
		return provider.Result{}, err
	}
	return w.conclude(ctx, r, done)
}

// conclude follows a push: it opens the pull request, or tells the controller.
func (w *Writer) conclude(ctx context.Context, r *route, done *written) (provider.Result, error) {
	files, where := done.files, fmt.Sprintf("%s of %s", done.branch, r.at)
	if done.head != "" {
		earlier := cmp.Or(r.change.Pending, &target.Update{}).Link
		pull, err := w.ask(ctx, r.access, func(api forge.Client) (*forge.Pull, error) { return api.Propose(ctx, r.proposal(*done), earlier) })
		if err != nil {
			return provider.Result{}, err
		}
		// A change of gitPath or gitBranch makes a new request.
		if earlier != pull.Link {
			w.withdraw(ctx, r.change)
		}
		return provider.Result{Stage: target.Proposed, Link: pull.Link, Detail: fmt.Sprintf("pull request %d changes %s on %s", pull.Number, files, where)}, nil
	}
	detail := fmt.Sprintf("commit %.10s on %s changed %s", done.commit, where, files)
	if done.already {
		detail = fmt.Sprintf("commit %.10s on %s already has it in %s", done.commit, where, files)
	}
	w.withdraw(ctx, r.change)
	return provider.Result{Stage: target.Committed, Detail: detail + w.refresh(ctx, r, done.tip.String())}, nil
}

// refresh returns a remark if the controller could not be told. It will still poll, so that is no failure.
func (w *Writer) refresh(ctx context.Context, r *route, commit string) string {
	if err := w.owners.Refresh(ctx, r.source.Watcher, commit); err != nil {
		return fmt.Sprintf(" (%s could not be asked to refresh: %v)", r.source.Watcher, err)
	}
	return ""
}
