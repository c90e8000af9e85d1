package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// defect is a mistake that the engine could have. It replaces one passage of one file.
type defect struct {
	area, mistake      string
	file, right, wrong string
}

var defects = []defect{
	{
		"commit", "the disk is written before Kafka has the commit", "internal/runtime/commit/committer.go",
		"	inKafka := c.commitInOrder\n",
		"	if err := c.options.Disk.Commit(writes...); err != nil {\n		return err\n	}\n	writes = nil\n	inKafka := c.commitInOrder\n",
	},
	{
		"fencing", "a transaction's offsets do not name the member that read them", "internal/runtime/commit/committer.go",
		"MemberID: id.MemberID, InstanceID: id.InstanceID, ", "",
	},
	{
		"restore", "a task's new owner does not wait for the last one's open transaction", "internal/runtime/cluster/positions.go",
		"c.Committed(ctx, true, tps)", "c.Committed(ctx, false, tps)",
	},
	{
		"assignment", "a task goes to its next owner before the last has given it up", "internal/runtime/assign/assign.go",
		"t.holder, t.withheld = t.owner, true", "t.holder = t.target",
	},
	{
		"watermarks", "a watermark holds before its reader has the records that it speaks of", "internal/runtime/progress/history.go",
		"	m.Offset = s.end(tp)\n", "	if !marked {\n		m.Offset = s.end(tp)\n	}\n",
	},
	{
		"old disks", "a replay goes on although compaction may have dropped a tombstone", "internal/storage/replay/worker.go",
		"if at.Fresh || d.Removed < at.Position", "if true || d.Removed < at.Position",
	},
	{
		"divergence", "a reader stays at its offset in a log that has diverged", "internal/kafka/fetch/answer.go",
		"if d.EndOffset < a.FetchOffset {", "if false {",
	},
	{
		"stops", "a static member that has fenced itself blames another process", "internal/runtime/cluster/static.go",
		"return err != nil || ", "return true || err != nil || ",
	},
}

// overlay writes the changed file to dir, and returns the build flag that puts it in the original's place.
func (d defect) overlay(dir string) (flag string, err error) {
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return "", fmt.Errorf("finding the repository: %w", err)
	}
	original, changed, index := filepath.Join(strings.TrimSpace(string(root)), d.file), filepath.Join(dir, "defect.go"), filepath.Join(dir, "overlay.json")
	source, err := os.ReadFile(original)
	if err != nil {
		return "", fmt.Errorf("the defect in %s no longer applies: %w", d.area, err)
	}
	if n := strings.Count(string(source), d.right); n != 1 {
		return "", fmt.Errorf("the defect in %s no longer applies, since %s has %q %d times: update internal/simulation/defects.go", d.area, d.file, d.right, n)
	}
	if err := os.WriteFile(changed, []byte(strings.Replace(string(source), d.right, d.wrong, 1)), 0o600); err != nil {
		return "", err
	}
	replacements, err := json.Marshal(map[string]map[string]string{"Replace": {original: changed}})
	if err != nil {
		return "", err
	}
	return "-overlay=" + index, os.WriteFile(index, replacements, 0o600)
}

// catchDefects runs the campaign on each defect. Only a run that reaches its end counts as a catch.
func (c campaign) catchDefects() (passed bool, err error) {
	dir, err := os.MkdirTemp("", "freshet-simulation-")
	if err != nil {
		return false, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	caught := 0
	for _, d := range defects {
		flag, err := d.overlay(dir)
		if err != nil {
			return false, err
		}
		if c.world, err = buildWorld(dir, flag); err != nil {
			return false, err
		}
		fmt.Fprintf(c.out, "%s: %s\n", d.area, d.mistake)
		switch t := c.run(); {
		case t.failed == nil:
			fmt.Fprintf(c.out, "  MISSED in %d runs with %d faults\n", t.runs, t.Struck())
		case t.failed.Struck() == 0:
			c.explain(t.failed)
		default:
			caught++
			fmt.Fprintf(c.out, "  caught in run %d, within %d faults: %v\n  %s\n", t.failed.number, t.Struck(), t.failed.Tally, t.failed.Findings[0])
		}
	}
	fmt.Fprintf(c.out, "defects=%d caught=%d\n", len(defects), caught)
	return caught == len(defects), nil
}
