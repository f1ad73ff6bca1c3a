/* philosophers.lampi for SPIN. N is given with -DN. */
#define BESIDE ((_pid + 1) % N)
#define LOWER (_pid < BESIDE -> _pid : BESIDE)
#define HIGHER (_pid < BESIDE -> BESIDE : _pid)

bool lifted[N];

active [N] proctype eat() {
  d_step { !lifted[LOWER]; lifted[LOWER] = true }
  d_step { !lifted[HIGHER]; lifted[HIGHER] = true }
  lifted[LOWER] = false;
  lifted[HIGHER] = false
}
