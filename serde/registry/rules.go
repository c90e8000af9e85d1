package registry

import (
	"context"
	"fmt"
	"slices"
)

// ruleSet is a schema's data contract. This package applies no rule, so it refuses a schema wherever
// Confluent's clients would apply one: going on could write a secret in the clear, or read its cipher
// text as its value.
type ruleSet struct {
	Domain    []rule `json:"domainRules"`
	Encoding  []rule `json:"encodingRules"`
	Migration []rule `json:"migrationRules"`
	// EnableAt can leave the rules to others than clients.
	EnableAt string `json:"enableAt"`
}

type rule struct {
	Name     string `json:"name"`
	Type     string `json:"type"`
	Mode     string `json:"mode"`
	Disabled bool   `json:"disabled"`
}

// refuse returns an error for the first rule that is in force, and not only for the mode spared.
func (s stored) refuse(rules []rule, spared string) error {
	if slices.Contains([]string{"GATEWAY", "SERVER", "NONE"}, s.Rules.EnableAt) {
		return nil
	}
	for _, r := range rules {
		if !r.Disabled && r.Mode != spared {
			return fmt.Errorf("a schema of subject %q has the rule %.100q of type %.100q, and this serde applies no rules: "+
				"use a serde that does, or a schema without the rule", s.Subject, r.Name, r.Type)
		}
	}
	return nil
}

func (s stored) checkWriting() error {
	return s.refuse(slices.Concat(s.Rules.Domain, s.Rules.Encoding), "READ")
}
func (s stored) checkReading() error {
	return s.refuse(slices.Concat(s.Rules.Encoding, s.Rules.Domain), "WRITE")
}

// checkMigration is for use.latest.version, under which Confluent's readers apply the latest schema's
// rules, and the migrations that lead there from the writer's.
func (c *Client) checkMigration(ctx context.Context, subject string, writer stored) error {
	s, err := c.byVersion(ctx, subject, latestVersion)
	if isAbsent(err) {
		return nil
	} else if err != nil {
		return err
	}
	if err := s.checkReading(); err != nil {
		return err
	}
	for version := s.Version; version > 0 && s.Text != writer.Text; {
		if err := s.refuse(s.Rules.Migration, "DOWNGRADE"); err != nil {
			return err
		}
		if version--; version > 0 {
			if s, err = c.byVersion(ctx, subject, version); err != nil && !isAbsent(err) {
				return err
			}
		}
	}
	return nil
}
