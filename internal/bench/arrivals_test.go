//go:build bench

package bench

import (
	"context"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/skeg-sh/skeg/internal/sandbox/fakeregistry"
)

// arrivals notes when a watch shows Deployments with a new tag. That is where
// every clock stops, whoever made the change.
type arrivals struct {
	mu   sync.Mutex
	tags map[string]arrival
}

type arrival struct {
	count int
	last  time.Time
}

func watchArrivals(ctx context.Context, client kubernetes.Interface) *arrivals {
	a := &arrivals{tags: map[string]arrival{}}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client.AppsV1().RESTClient(), "deployments", metav1.NamespaceAll, fields.Everything()),
		ObjectType:    &appsv1.Deployment{},
		// Keeping whole objects would make this process's collector a part of the result.
		Transform: func(object any) (any, error) {
			d, ok := object.(*appsv1.Deployment)
			if !ok {
				return object, nil
			}
			_, tag, _ := fakeregistry.Split(d.Spec.Template.Spec.Containers[0].Image)
			return &tagged{metav1.ObjectMeta{Namespace: d.Namespace, Name: d.Name, ResourceVersion: d.ResourceVersion}, tag}, nil
		},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: func(added any) { a.note(added.(*tagged).tag) },
			UpdateFunc: func(before, after any) {
				if tag := after.(*tagged).tag; tag != before.(*tagged).tag {
					a.note(tag)
				}
			},
		},
	})
	go informer.RunWithContext(ctx)
	return a
}

type tagged struct {
	metav1.ObjectMeta
	tag string
}

func (a *arrivals) note(tag string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.tags[tag] = arrival{a.tags[tag].count + 1, time.Now()}
}

// await is the time from start until want Deployments have had the tag, or how many had by the limit.
func (a *arrivals) await(tag string, want int, start time.Time, limit time.Duration) value {
	var got arrival
	result := until(want, start, limit, func() int {
		a.mu.Lock()
		defer a.mu.Unlock()
		got = a.tags[tag]
		return got.count
	})
	if result.whole() {
		return took(got.last.Sub(start))
	}
	return result
}

// until is the time from start until count reaches want, to within 2% or 5 ms.
func until(want int, start time.Time, limit time.Duration, count func() int) value {
	for {
		done := count()
		elapsed := time.Since(start)
		if done >= want {
			return took(elapsed)
		}
		if elapsed > limit {
			return cutOff(elapsed, done, want)
		}
		time.Sleep(max(5*time.Millisecond, elapsed/50))
	}
}
