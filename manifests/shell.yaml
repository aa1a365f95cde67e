# Runs a command or a shell. It needs no download and no account.
format: 1
title: Shell
