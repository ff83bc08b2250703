package inplace_test

import (
	"context"
	"fmt"

	"github.com/podupdate/podupdate/inplace"
)

// A pod from before the library is compared with the template that it was made from.
func ExampleTarget_From() {
	ctx, db := context.Background(), startDatabase()
	defer db.server.Close()
	updater, pod := inplace.NewUpdater(db.pods, inplace.Options{Cluster: db.cluster}), db.read()
	old, err := inplace.NewTarget(databaseTemplate("db:1", "1"), inplace.TargetOptions{})
	db.check(err)
	target, err := inplace.NewTarget(databaseTemplate("db:2", "1"), inplace.TargetOptions{})
	db.check(err)

	result, err := updater.Reconcile(ctx, pod, target.From(old))
	db.check(err)

	fmt.Println(result.Plan)
	fmt.Println(db)
	// Output:
	// InPlace, restarting db
	//   spec.containers[db].image: db:1 → db:2 (Restart, ImageChanged)
	// db:2 with 1 CPU restarted 1 times; exporter:1 restarted 0 times
}
