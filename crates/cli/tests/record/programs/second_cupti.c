// Another copy of CUPTI, as Triton brings one. It can start only if no other copy has.
#include <stdbool.h>

bool stand_in_has_cupti_started(void);

int cuptiGetVersion(unsigned *version) { return *version = 26, 0; }

#define REFUSING(function) \
  int function(void) { return stand_in_has_cupti_started() ? 39 : 0; }
REFUSING(cuptiSubscribe)
REFUSING(cuptiUnsubscribe)
REFUSING(cuptiActivityRegisterCallbacks)
REFUSING(cuptiActivityEnable)
REFUSING(cuptiActivityDisable)
REFUSING(cuptiActivityFlushAll)
REFUSING(cuptiFinalize)
