#!/bin/sh
# Renews the libraries in page/lib, which are the published files, unchanged. It needs npm.
# Set the versions here, run it, and then run the tests in interop/browser.
set -eu
dagre=3.1.5 uplot=1.6.32

lib=$(cd "$(dirname "$0")" && pwd)/page/lib
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
npm install --prefix "$work" --ignore-scripts --no-audit --no-fund "@dagrejs/dagre@$dagre" "uplot@$uplot"
cd "$work/node_modules"
cp @dagrejs/dagre/dist/dagre.esm.js uplot/dist/uPlot.esm.js uplot/dist/uPlot.min.css "$lib"
cp @dagrejs/dagre/LICENSE "$lib/dagre.LICENSE.txt"
cp @dagrejs/graphlib/LICENSE "$lib/graphlib.LICENSE.txt" # dagre's file includes it
cp uplot/LICENSE "$lib/uPlot.LICENSE.txt"
