cpdef long long random_id() noexcept
cpdef unsigned long thread_id() noexcept
