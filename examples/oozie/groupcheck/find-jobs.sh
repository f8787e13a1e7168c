#!/bin/sh
set -e
jobs=$(groupcheck where jobs)
echo "jobs=$jobs"
