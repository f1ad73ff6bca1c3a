/* lastzero.lampi for SPIN. N is given with -DN. */
byte cells[N + 1];

active proctype search() {
  byte i = N;
  do
  :: cells[i] == 0 -> break
  :: else -> i--
  od
}

active [N] proctype bump() {
  byte below;
  below = cells[_pid - 1];
  cells[_pid] = below + 1
}
