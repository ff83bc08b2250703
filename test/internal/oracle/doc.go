// Package oracle updates pods on a real node through the public API, and judges the library by
// what the node truly runs. A pod's status is used only to tell what the library could have known.
//
// The truth has two sources. /proc and the cgroups say which processes run, on what content, with
// what env and under what limits. A journal, which is a pipe that every container writes to, says
// when each starts and when it is told to stop. [Fault] lists what counts as wrong.
package oracle
