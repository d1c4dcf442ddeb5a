package api

import (
	"expvar"
	"net/http"
	"net/http/pprof"

	"github.com/gorilla/mux"
)

// Route is a row of GET /debug/routes.
type Route struct {
	Path string `json:"path"`
	// Methods is empty if the route takes any.
	Methods []string `json:"methods,omitempty"`
}

// RegisterDebug adds profiles, runtime variables and the list of the router's routes, for administrators.
func (s *Server) RegisterDebug(router *mux.Router) {
	route := func(path string, handler http.Handler) {
		router.Handle(path, s.auth.RequireAdmin(handler)).Methods(http.MethodGet)
	}
	route("/debug/vars", expvar.Handler())
	route("/debug/routes", s.handle(answer(func(call) ([]Route, error) { return routesOf(router) })))
	route("/debug/pprof/", http.HandlerFunc(pprof.Index))
	route("/debug/pprof/{profile}", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch mux.Vars(r)["profile"] {
		case "cmdline":
			pprof.Cmdline(w, r)
		case "profile":
			pprof.Profile(w, r)
		case "symbol":
			pprof.Symbol(w, r)
		case "trace":
			pprof.Trace(w, r)
		default:
			pprof.Index(w, r)
		}
	}))
}

func routesOf(router *mux.Router) (routes []Route, err error) {
	err = router.Walk(func(route *mux.Route, _ *mux.Router, _ []*mux.Route) error {
		if route.GetHandler() != nil {
			// Each fails only for a route without one, which matches any.
			path, _ := route.GetPathTemplate()
			methods, _ := route.GetMethods()
			routes = append(routes, Route{path, methods})
		}
		return nil
	})
	return routes, err
}
