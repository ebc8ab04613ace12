#!/bin/sh
echo "ASSUMPTION: the first people pay the odd cents"
