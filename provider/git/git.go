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
	"slices"
	"strings"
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
	"github.com/skeg-sh/skeg/provider/git/owner"
	"github.com/skeg-sh/skeg/provider/git/remote"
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
	Images  func(target.ID) []settings.Image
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
	log        *slog.Logger
	operations *prometheus.CounterVec
	api        *semaphore.Weighted

	mu           sync.Mutex // guards repositories
	repositories map[string]*repository
}

// New makes a Writer. It reads nothing.
func New(config Config, options Options) *Writer {
	return &Writer{
		keyring: keyring{file: config.CredentialsFile},
		owners:  owner.Finder{Client: options.Cluster, ArgoNamespace: cmp.Or(config.ArgoNamespace, "argocd")},
		images:  options.Images, log: cmp.Or(options.Log, slog.New(slog.DiscardHandler)),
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
		q = &repository{count: w.count, latest: map[string]*remote.Snapshot{}}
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
	routes, err := w.routes(ctx, change)
	if err == nil {
		_, err = w.choose(ctx, routes)
	}
	return err
}

// choose returns the route of the one source that sets the image, with the first credential that allows the edit.
func (w *Writer) choose(ctx context.Context, sources [][]route) (route, error) {
	var chosen route
	var place string
	var refusal error
	for _, routes := range sources {
		for _, r := range routes {
			files, err := w.repository(r.at).check(ctx, r)
			if err == nil && r.proposes() {
				_, err = r.forge()
			}
			if errors.As(err, &elsewhereError{}) {
				refusal = cmp.Or(refusal, err)
				continue
			} else if err != nil {
				return route{}, err
			}
			here := strings.Join(files, ", ") + " in " + r.at.String()
			if place != "" && place != here {
				return route{}, provider.Blockedf("the image could be set by %s or by %s; choose with gitRepository and gitPath", place, here)
			}
			chosen, place = r, here
			break
		}
	}
	if place == "" {
		return route{}, refusal
	}
	return chosen, nil
}

// Apply commits the change or proposes it. If Git has it already, nothing is pushed.
func (w *Writer) Apply(ctx context.Context, change provider.Change) (provider.Result, error) {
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
	return w.write(ctx, r)
}

// stillWanted keeps a move that was rejected a moment ago out of a new pull request.
func (w *Writer) stillWanted(ctx context.Context, r route) error {
	pending := r.change.Pending
	if !r.proposes() || pending == nil || pending.Stage != target.Proposed ||
		!slices.ContainsFunc(r.change.Moves, func(m target.Move) bool { return slices.Contains(pending.Moves, m) }) {
		return nil
	}
	pull, err := w.ask(ctx, r, func(api forge.Client) (*forge.Pull, error) { return api.Get(ctx, pending.Link) })
	if err == nil && !pull.Open && !pull.Merged {
		return fmt.Errorf("%s has just been closed: %w", pending.Link, provider.ErrStale)
	}
	return err
}

func (w *Writer) write(ctx context.Context, r route) (provider.Result, error) {
	done, err := w.repository(r.at).write(ctx, r)
	if err != nil {
		return provider.Result{}, err
	}
	files, where := strings.Join(done.files, ", "), fmt.Sprintf("%s of %s", done.branch, r.at)
	if done.head != "" {
		pull, err := w.ask(ctx, r, func(api forge.Client) (*forge.Pull, error) { return api.Propose(ctx, r.proposal(done)) })
		if err != nil {
			return provider.Result{}, err
		}
		return provider.Result{Stage: target.Proposed, Link: pull.Link, Detail: fmt.Sprintf("pull request %d changes %s on %s", pull.Number, files, where)}, nil
	}
	detail := fmt.Sprintf("commit %.10s on %s changed %s", done.commit, where, files)
	if done.already {
		detail = fmt.Sprintf("commit %.10s on %s already has it in %s", done.commit, where, files)
	}
	w.withdraw(ctx, r)
	return provider.Result{Stage: target.Committed, Detail: detail + w.refresh(ctx, r, done.tip.String())}, nil
}

// ask makes one use of the host's API.
func (w *Writer) ask(ctx context.Context, r route, call func(forge.Client) (*forge.Pull, error)) (*forge.Pull, error) {
	api, err := r.forge()
	if err == nil {
		err = w.api.Acquire(ctx, 1)
	}
	if err != nil {
		return nil, err
	}
	defer w.api.Release(1)
	return call(api)
}

// withdraw closes a pull request that the base branch has overtaken.
func (w *Writer) withdraw(ctx context.Context, r route) {
	pending := r.change.Pending
	if pending == nil || pending.Stage != target.Proposed {
		return
	}
	_, err := w.ask(ctx, r, func(api forge.Client) (*forge.Pull, error) {
		pull, err := api.Get(ctx, pending.Link)
		if err == nil && pull.Open && strings.EqualFold(pull.Link, pending.Link) {
			err = api.Close(ctx, pull.Number)
		}
		return pull, err
	})
	if err != nil {
		w.log.Warn("could not close a pull request that is no longer needed", "target", r.change.Target.ID, "link", pending.Link, "error", err)
	}
}

// refresh returns a remark if the controller could not be told. It will still poll, so that is no failure.
func (w *Writer) refresh(ctx context.Context, r route, commit string) string {
	if err := w.owners.Refresh(ctx, r.source.Watcher, commit); err != nil {
		return fmt.Sprintf(" (%s could not be asked to refresh: %v)", r.source.Watcher, err)
	}
	return ""
}

// Review reports on the pull request of change.Pending. One that conflicts with its base is rebuilt.
func (w *Writer) Review(ctx context.Context, change provider.Change) (provider.Result, error) {
	pending := change.Pending
	change.Moves, change.Undo = pending.Moves, pending.Undo
	routes, err := w.routes(ctx, change)
	if err != nil {
		return provider.Result{}, err
	}
	r := routes[0][0]
	for _, source := range routes {
		for _, other := range source {
			if _, err := other.forge(); err == nil && strings.Contains(pending.Detail+" ", " of "+other.at.String()+" ") {
				r = other
				break
			}
		}
	}
	pull, err := w.ask(ctx, r, func(api forge.Client) (*forge.Pull, error) { return api.Get(ctx, pending.Link) })
	switch {
	case err != nil:
		return provider.Result{}, err
	case !strings.EqualFold(pull.Link, pending.Link):
		return provider.Result{}, fmt.Errorf("%s is not in %s, where the settings now lead: %w", pending.Link, r.at, provider.ErrStale)
	case pull.Merged:
		detail := strings.TrimSuffix(fmt.Sprintf("%s, and was merged as commit %.10s", pending.Detail, pull.MergeCommit), " as commit ")
		return provider.Result{Stage: target.Committed, Link: pull.Link, Detail: detail + w.refresh(ctx, r, pull.Link)}, nil
	case !pull.Open:
		return provider.Result{}, fmt.Errorf("%s: %w", pull.Link, provider.ErrDeclined)
	case pull.Conflicts && r.proposes():
		return w.Apply(ctx, change)
	}
	return provider.Result{Stage: target.Proposed, Link: pull.Link, Detail: pending.Detail}, nil
}
