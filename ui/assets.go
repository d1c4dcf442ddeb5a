package ui

import (
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"net/http"

	"github.com/gorilla/mux"
)

var (
	//go:embed templates
	templateFiles embed.FS

	//go:embed assets/base.css
	baseStyle string
	//go:embed assets/parts.css
	partsStyle string
	//go:embed assets/morph.js
	morphScript string
	//go:embed assets/app.js
	appScript string
	//go:embed assets/logo.svg
	logo string
)

// asset is a file that browsers may keep for good, as its address changes with its content.
type asset struct{ contentType, body, version string }

func loadAssets() map[string]asset {
	versioned := func(contentType, body string) asset {
		sum := sha256.Sum256([]byte(body))
		return asset{contentType, body, hex.EncodeToString(sum[:6])}
	}
	return map[string]asset{
		"skeg.css": versioned("text/css; charset=utf-8", baseStyle+partsStyle),
		"skeg.js":  versioned("text/javascript; charset=utf-8", morphScript+appScript),
		"logo.svg": versioned("image/svg+xml", logo),
	}
}

func (d *Dashboard) assetPath(name string) string {
	return d.auth.BasePath() + "/assets/" + name + "?v=" + d.assets()[name].version
}

func serveAsset(c *call) error {
	file, ok := c.assets()[mux.Vars(c.r)["name"]]
	if !ok {
		http.NotFound(c.w, c.r)
		return nil
	}
	if c.r.FormValue("v") == file.version {
		c.w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
	}
	c.w.Header().Set("Content-Type", file.contentType)
	_, _ = c.w.Write([]byte(file.body)) // the browser has left
	return nil
}
