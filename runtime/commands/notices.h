// --licenses: the notices of the libraries that this executable contains.
#pragma once

void print_notices(void);
