package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"github.com/gorilla/mux"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/skeg-sh/skeg/internal/engine"
	"github.com/skeg-sh/skeg/internal/journal"
	"github.com/skeg-sh/skeg/internal/nosample"
	"github.com/skeg-sh/skeg/internal/store"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/trigger/poll"
)

const (
	requestDrain = 10 * time.Second
	// gcPercent trades a little CPU, which a controller has to spare, for a smaller heap.
	gcPercent = 30
)

// serve runs the controller until the context ends.
func serve(ctx context.Context, f flags) (err error) {
	a, err := newApp(environment(), os.Stderr)
	if err != nil {
		return err
	}
	a.warnIgnored(f)
	if a.env["GOGC"] == "" {
		debug.SetGCPercent(gcPercent)
	}
	if a.core.Debug {
		runtime.MemProfileRate = nosample.Rate
	}
	scope, err := a.core.scope()
	if err != nil {
		return err
	}
	config, err := a.core.restConfig(f)
	if err != nil {
		return err
	}
	if err := a.wireDeciding(config, scope); err != nil {
		return err
	}
	if a.store, err = store.Open(a.core.DataDir, a.log); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, a.store.Close()) }()
	if err := a.wireController(); err != nil {
		return err
	}
	return a.run(ctx, f.listen)
}

func (a *app) wireController() error {
	a.journal, a.router = journal.New(a.store), mux.NewRouter()
	return inOrder(a.wireApprovals, a.wireEngine, a.wireProbes, a.wireAPI, a.wireWebhooks, a.wireSlack, a.wireNotify, a.wireOperate, a.wireUI)
}

func (a *app) wireEngine() (err error) {
	options := engine.Options{
		Rules: a.rules(), Sources: a.sources, WriterFor: a.writerFor,
		Store: a.store, Journal: a.journal, Log: a.log, Metrics: a.metrics,
		MaxRollouts: int(a.core.MaxRollouts), DryRun: a.core.DryRun,
	}
	if schedule := poll.New(a.metrics); a.core.Poll {
		options.Schedule = schedule
	}
	if a.engine, err = engine.New(options); err != nil {
		return err
	}
	members := func(id target.ID) []target.ID {
		if view, ok := a.engine.View(id); ok {
			return view.Target.Members
		}
		return nil
	}
	a.background(a.workloads.Tidy)
	a.background(func(ctx context.Context) {
		if err := a.workloads.Events(ctx, a.store, a.journal, members); err != nil {
			a.log.Error("no more Events are created", "error", err)
		}
	})
	return nil
}

// wireProbes adds the routes that need no login.
func (a *app) wireProbes() error {
	a.metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "skeg_store_failing", Help: "1 while the store cannot be written."}, func() float64 {
			if a.store.Err() != nil {
				return 1
			}
			return 0
		}))
	get := func(path string, h http.HandlerFunc) {
		a.router.Handle(path, h).Methods(http.MethodGet, http.MethodHead)
	}
	get("/healthz", func(http.ResponseWriter, *http.Request) {})
	get("/readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !a.engine.Ready() {
			http.Error(w, "reading the cluster, or stopping", http.StatusServiceUnavailable)
		}
	})
	get("/version", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(currentBuild()) // fails only if the caller has left
	})
	get("/metrics", promhttp.HandlerFor(a.metrics, promhttp.HandlerOpts{}).ServeHTTP)
	return nil
}

// run serves and acts until the context ends. Then it drains: requests, writes, and last the loops that report them.
func (a *app) run(ctx context.Context, address string) error {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return fmt.Errorf("--listen wants HOST:PORT or :PORT: %w", err)
	}
	if only := a.auth.ListenHost(); only != "" {
		host = only
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, port))
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	server := &http.Server{
		Handler:           a.auth.StripBasePath(a.router),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ErrorLog:          slog.NewLogLogger(a.log.Handler(), slog.LevelDebug),
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
	}
	go func() { fail(server.Serve(listener)) }()
	a.log.Info("listening", "address", listener.Addr().String(), "version", currentBuild().Version)

	var drained sync.WaitGroup
	defer drained.Wait()
	drained.Go(func() {
		<-ctx.Done()
		a.log.Info("stopping")
		limit, cancel := context.WithTimeout(context.Background(), requestDrain)
		defer cancel()
		_ = server.Shutdown(limit) // a request that outlasts the drain is cut off by the exit
	})
	release, err := a.lead(ctx)
	if err != nil {
		fail(err)
		return exitError(ctx)
	}
	defer release()

	loopCtx, stopLoops := context.WithCancel(context.WithoutCancel(ctx))
	var loops sync.WaitGroup
	for _, loop := range a.loops {
		loops.Go(func() { loop(loopCtx) })
	}
	a.engine.Run(ctx)
	a.workloads.Settle(loopCtx)
	stopLoops()
	loops.Wait()
	return exitError(ctx)
}

// exitError is why the controller stopped, unless a signal asked it to.
func exitError(ctx context.Context) error {
	if err := context.Cause(ctx); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}
