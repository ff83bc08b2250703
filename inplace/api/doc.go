// Package api declares the value types that package inplace shares with its engine. It is public so that
// their fields are documented. Programs use them by their aliases in [github.com/podupdate/podupdate/inplace],
// which also has the constants of each type.
package api
