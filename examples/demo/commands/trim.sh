#!/bin/sh
sed 's/^ *//; s/ *$//'
