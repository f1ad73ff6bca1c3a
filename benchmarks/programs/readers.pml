/* readers.lampi for SPIN. N is given with -DN. With -DLOCAL, SPIN is told that a reader's own cell is private. */
byte common;
#ifndef LOCAL
byte mine[N];
#endif

active proctype writer() {
  common = 1
}

active [N] proctype reader() {
  byte value;
#ifdef LOCAL
  byte own;
  value = own;
#else
  value = mine[_pid - 1];
#endif
  value = common
}
