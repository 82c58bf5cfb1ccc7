program Tally;
{$mode objfpc}
type
  TCounter = class
    Count: Integer;
    procedure Bump;
  end;

procedure TCounter.Bump;
begin
  Count := Count + 1;
end;

function Twice(X: Integer): Integer;
begin
  Twice := 2 * X;
end;

var Counter: TCounter;
begin
  Counter := TCounter.Create;
  Counter.Bump;
  WriteLn(Twice(Counter.Count));
end.
