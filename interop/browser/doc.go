// Package browser has the tests that drive the live page of streams/monitor in Chromium.
package browser
